/** Puts children's held tool calls to the person, one at a time. A dialog closes once its request is decided elsewhere. */
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { decodeKittyPrintable, matchesKey, truncateToWidth } from "@earendil-works/pi-tui";
import { ApprovalView, type Call, type Decision } from "./approval.ts";
import type { Box, Run } from "./box.ts";
import { inert } from "./text.ts";
import type { Fields } from "./watcher.ts";

const LOOK_AGAIN_MS = 200;
const QUIET_MS = 1000;
const SUDDEN_MS = 10_000;

export class Approvals {
	private open?: { id: string; dialog: AbortController };
	private readonly answered = new Set<string>();
	private paused = 0;
	private deferred?: NodeJS.Timeout;
	private announced?: string;
	private keyAt = -Infinity;
	private withdrawnAt = -Infinity;

	constructor(
		private readonly ctx: ExtensionContext,
		private readonly runs: Map<string, Run>,
		private readonly box: Box,
		private readonly decide: (decision: Fields) => Promise<Fields>,
	) {
		ctx.ui.onTerminalInput(() => void (this.keyAt = performance.now()));
	}

	update(): void {
		const asking = [...this.runs.values()].filter((run) => run.request && !this.answered.has(run.request.id));
		clearTimeout(this.deferred);
		if (!this.open && asking.length && this.ctx.hasUI && !this.paused) this.offer(asking[0]);
		else if (this.open && !this.answered.has(this.open.id) && !asking.some((run) => run.request!.id === this.open?.id)) {
			this.withdrawnAt = performance.now();
			this.open.dialog.abort();
		}
	}

	/** An Enter that is meant for something else must not choose here, so none opens over a draft, a picker or typing. */
	private offer(run: Run): void {
		const isFree = !this.ctx.ui.getEditorText() && this.box.hasEditorFocus;
		if (isFree && performance.now() > this.keyAt + QUIET_MS) return void this.ask(run);
		if (!isFree && this.announced !== run.request!.id) {
			this.announced = run.request!.id;
			this.ctx.ui.notify(`Subagent ${run.handle} needs approval. Press Alt+A to see the call, or finish what you are typing.`, "warning");
		}
		this.defer();
	}

	private defer(): void {
		this.deferred = setTimeout(() => this.update(), LOOK_AGAIN_MS);
	}

	/** Pi shows one dialog at a time. The returned function ends the pause. */
	pause(): () => void {
		this.paused++;
		clearTimeout(this.deferred);
		this.open?.dialog.abort();
		return () => {
			this.paused--;
			this.update();
		};
	}

	private async ask({ handle, label, request, call }: Run): Promise<void> {
		const dialog = new AbortController();
		this.open = { id: request!.id, dialog };
		const title = `Subagent ${truncateToWidth(inert(label), 24, "…")} ${handle} asks to run ${call!.tool}:`;
		const show = this.ctx.mode === "tui" ? this.inTerminal : this.inClient;
		const decision = await show.call(this, title, call!, dialog);
		if (decision && !dialog.signal.aborted) {
			this.answered.add(request!.id);
			this.withdrawnAt = -Infinity;
			const { error } = await this.decide({ handle, request: request!.id, ...decision });
			if (error) this.ctx.ui.notify(error, "warning");
		}
		this.open = undefined;
		if (!this.paused) this.defer();
	}

	/** Only an overlay gets Page Up and Page Down, and has the whole height whatever else is on the screen. */
	private async inTerminal(title: string, call: Call, dialog: AbortController): Promise<Decision | undefined> {
		let view: ApprovalView | undefined;
		// Someone who starts typing gets the editor back.
		const stopListening = this.ctx.ui.onTerminalInput((data) => {
			const typed = /^(\x1b\[200~|[^\x00-\x20\x7f])/.test(data) || decodeKittyPrintable(data)?.trim();
			if ((typed && !view?.takesText) || matchesKey(data, "alt+a")) dialog.abort();
			return undefined;
		});
		return this.ctx.ui
			.custom<Decision | undefined>(
				(tui, theme, _keys, done) => {
					dialog.signal.addEventListener("abort", () => done(undefined));
					return (view = new ApprovalView(tui, theme, title, call, performance.now() < this.withdrawnAt + SUDDEN_MS, done));
				},
				{ overlay: true, overlayOptions: { width: "100%", anchor: "bottom-left" } },
			)
			.finally(stopListening);
	}

	/** A client of Pi's RPC mode draws its own dialogs. */
	private async inClient(title: string, call: Call, { signal }: AbortController): Promise<Decision> {
		const text = call.lines.map(([, margin, words]) => margin + words);
		const choice = call.choices.indexOf((await this.ctx.ui.select([title, ...text].join("\n"), call.choices, { signal })) ?? "");
		return { allow: choice === 0 || choice === 1, remember: choice === 1 };
	}
}
