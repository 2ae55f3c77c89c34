/** Puts children's held tool calls to the person, one at a time. A dialog closes once its request is decided elsewhere. */
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { decodeKittyPrintable, truncateToWidth } from "@earendil-works/pi-tui";
import { ApprovalView, CHOICES, type Decision, type Line } from "./approval.ts";
import type { Run } from "./box.ts";
import { inert } from "./text.ts";
import type { Fields } from "./watcher.ts";

const LOOK_AGAIN_MS = 200;

export class Approvals {
	private open?: { id: string; dialog: AbortController };
	private readonly answered = new Set<string>();
	private paused = 0;
	private deferred?: NodeJS.Timeout;
	private announced?: string;

	constructor(
		private readonly ctx: ExtensionContext,
		private readonly runs: Map<string, Run>,
		private readonly decide: (decision: Fields) => Promise<Fields>,
	) {}

	update(): void {
		const asking = [...this.runs.values()].filter((run) => run.request && !this.answered.has(run.request.id));
		clearTimeout(this.deferred);
		if (!this.open && asking.length && this.ctx.hasUI && !this.paused) this.offer(asking[0]);
		else if (!asking.some((run) => run.request!.id === this.open?.id)) this.open?.dialog.abort();
	}

	/** The Enter that ends a sentence must not choose in a dialog, so none opens over a draft. */
	private offer(run: Run): void {
		if (!this.ctx.ui.getEditorText()) return void this.ask(run);
		if (this.announced !== run.request!.id) {
			this.announced = run.request!.id;
			this.ctx.ui.notify(`Subagent ${run.handle} needs approval. Press Alt+A to see the call, or send or clear your draft.`, "warning");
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
		const decision = await show.call(this, title, call!.lines, dialog);
		if (decision && !dialog.signal.aborted) {
			this.answered.add(request!.id);
			const { error } = await this.decide({ handle, request: request!.id, ...decision });
			if (error) this.ctx.ui.notify(error, "warning");
		}
		this.open = undefined;
		if (!this.paused) this.defer();
	}

	/** Only an overlay gets Page Up and Page Down, and has the whole height whatever else is on the screen. */
	private async inTerminal(title: string, lines: Line[], dialog: AbortController): Promise<Decision | undefined> {
		let view: ApprovalView | undefined;
		// Someone who starts typing gets the editor back.
		const stopListening = this.ctx.ui.onTerminalInput((data) => {
			const typed = /^(\x1b\[200~|[^\x00-\x20\x7f])/.test(data) || decodeKittyPrintable(data)?.trim();
			if (typed && !view?.takesText) dialog.abort();
			return undefined;
		});
		return this.ctx.ui
			.custom<Decision | undefined>(
				(tui, theme, _keys, done) => {
					dialog.signal.addEventListener("abort", () => done(undefined));
					return (view = new ApprovalView(tui, theme, title, lines, done));
				},
				{ overlay: true, overlayOptions: { width: "100%", anchor: "bottom-left" } },
			)
			.finally(stopListening);
	}

	/** A client of Pi's RPC mode draws its own dialogs. */
	private async inClient(title: string, lines: Line[], { signal }: AbortController): Promise<Decision> {
		const text = lines.map(([kind, margin, words]) => (kind === "heading" ? words : `${margin} │ ${words}`));
		const choice = CHOICES.indexOf((await this.ctx.ui.select([title, ...text].join("\n"), CHOICES, { signal })) ?? "");
		return { allow: choice === 0 || choice === 1, remember: choice === 1 };
	}
}
