/**
 * Puts children's reports into the conversation. They are fetched only at a moment when Pi stores them at once: between
 * two model requests, or while it is idle. Their ids in the transcript are the acknowledgement.
 */
import type { ExtensionAPI, ExtensionContext, Theme, TurnEndEvent, TurnEndEventResult } from "@earendil-works/pi-coding-agent";
import { Box, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { inert } from "./box.ts";
import type { Fields } from "./watcher.ts";

const REPORT_TYPE = "subagent-report";
/** Answers that end within this time of each other share a message. */
const GATHER_MS = 400;
const PREVIEW_LINES = 12;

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
	) {
		pi.registerMessageRenderer(REPORT_TYPE, ({ content }, { expanded }, theme) => {
			const box = new Box(1, 1, (text) => theme.bg("customMessageBg", text));
			box.addChild({ invalidate() {}, render: (width) => draw(String(content), expanded, width, theme) });
			return box;
		});
	}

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

/** Every row of a child's own text has a bar before it, so that none can pass for a line of ours. */
function draw(content: string, expanded: boolean, width: number, theme: Theme): string[] {
	let quoted = false;
	const lines = content.split("\n").slice(2).flatMap((line) => {
		if (!/^<\/?subagent-output>$/.test(line)) return [{ text: inert(line), quoted }];
		quoted = line[1] !== "/";
		return [];
	});
	const hidden = expanded ? [] : lines.splice(PREVIEW_LINES);
	const rows = lines.flatMap(({ text, quoted }) =>
		wrapTextWithAnsi(text, Math.max(1, width - 2)).map((row) => (quoted ? `${theme.fg("dim", "│")} ${row}` : theme.fg("accent", row))),
	);
	return hidden.length ? [...rows, theme.fg("dim", `… ${hidden.length} more lines`)] : rows;
}

function message({ text, ids }: Fields) {
	return { customType: REPORT_TYPE, content: text as string, display: true, details: { ids } };
}
