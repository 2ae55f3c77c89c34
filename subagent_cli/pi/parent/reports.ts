/**
 * Puts children's reports into the conversation. They are fetched only at a moment when Pi stores them at once: between
 * two model requests, or while it is idle. Their ids in the transcript are the acknowledgement.
 */
import type { ExtensionAPI, ExtensionContext, TurnEndEvent, TurnEndEventResult } from "@earendil-works/pi-coding-agent";
import { REPORT_TYPE } from "./report-view.ts";
import type { Fields } from "./watcher.ts";

/** Answers that end within this time of each other share a message. */
const GATHER_MS = 400;

export class Reports {
	private waiting = false;
	/** A report was given to an idle Pi, which has not stored it yet. */
	private starting = false;
	/** The person pressed Escape, so what was due by then does not start the model again. */
	private hushed = false;
	private closed = false;
	private timer?: NodeJS.Timeout;

	constructor(
		private readonly pi: ExtensionAPI,
		private readonly ctx: ExtensionContext,
		private readonly take: (seen: string[]) => Promise<Fields>,
	) {}

	seen(): string[] {
		return this.ctx.sessionManager
			.getEntries()
			.flatMap((entry) => (entry.type === "custom_message" && entry.customType === REPORT_TYPE ? (entry.details as Fields).ids : []));
	}

	onNews(waiting: boolean): void {
		this.waiting = waiting;
		this.schedule();
	}

	onSettled(aborted: boolean): void {
		this.starting = false;
		this.hushed = aborted && this.waiting;
	}

	async atBoundary(event: TurnEndEvent): Promise<TurnEndEventResult | undefined> {
		if (!this.waiting || event.outcome !== "completed") return undefined;
		// `pi -p` prints the last message, which must stay the answer to its prompt.
		if (!this.ctx.hasUI && !event.toolResults.length) return undefined;
		const report = await this.take(this.seen());
		if (!report.text) return undefined;
		const entries = [...event.entries, { type: "custom_message" as const, ...message(report) }];
		return { entries, continue: event.continue || report.wakes };
	}

	close(): void {
		this.closed = true;
		clearTimeout(this.timer);
	}

	/** No event says that Pi has become idle after a compaction, so this looks again while anything waits. */
	private schedule(): void {
		if (this.timer || !this.waiting || this.closed || !this.ctx.hasUI) return;
		this.timer = setTimeout(async () => {
			await this.whenIdle();
			this.timer = undefined;
			this.schedule();
		}, GATHER_MS);
	}

	private async whenIdle(): Promise<void> {
		const ready = () => !this.closed && !this.starting && this.ctx.isIdle();
		if (!ready()) return;
		const seen = this.seen();
		const report = await this.take(seen);
		if (!ready()) return;
		const wakes = Boolean(report.wakes) && !this.hushed;
		this.hushed = false;
		if (!report.text || this.seen().length !== seen.length) return;
		this.starting = wakes;
		this.pi.sendMessage(message(report), { triggerTurn: wakes });
	}
}

function message({ text, ids, whole }: Fields) {
	return { customType: REPORT_TYPE, content: text as string, display: true, details: { ids, whole } };
}
