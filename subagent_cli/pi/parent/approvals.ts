/** Puts children's held tool calls to the person, one at a time. A dialog closes once its request is decided elsewhere. */
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { decodeKittyPrintable } from "@earendil-works/pi-tui";
import type { Run } from "./box.ts";
import type { Fields } from "./watcher.ts";

const [ONCE, SESSION, DENY] = ["Allow once", "Allow this for the session", "Deny"];
const MOST_CHARACTERS = 1200;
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
			this.ctx.ui.notify(`Subagent ${run.handle} needs approval. Send or clear your draft to see the call.`, "warning");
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

	private async ask({ handle, name, request }: Run): Promise<void> {
		const { id, tool, input } = request!;
		const dialog = new AbortController();
		this.open = { id, dialog };
		let call = tool === "bash" ? String(input.command) : JSON.stringify({ path: input.path, ...input });
		call = call.replace(/[\p{C}\u2028\u2029]/gu, (hidden) => (hidden === "\n" ? "⏎ " : `\\u{${hidden.codePointAt(0)!.toString(16)}}`));
		if (call.length > MOST_CHARACTERS) call = `${call.slice(0, MOST_CHARACTERS)}\n… CUT SHORT: \`subagent status ${handle}\` shows it all`;
		const title = `Subagent ${[name, handle].filter(Boolean).join(" ")} asks to run ${tool}:\n${call}`;
		// Someone who starts typing gets the editor back.
		const stopListening = this.ctx.ui.onTerminalInput((data) => {
			if (/^(\x1b\[200~|[^\x00-\x1f\x7f])/.test(data) || decodeKittyPrintable(data)) dialog.abort();
			return undefined;
		});
		const choice = await this.ctx.ui.select(title, [ONCE, SESSION, DENY], { signal: dialog.signal });
		stopListening();
		if (!dialog.signal.aborted) {
			this.answered.add(id);
			const { error } = await this.decide({ handle, request: id, allow: choice === ONCE || choice === SESSION, remember: choice === SESSION });
			if (error) this.ctx.ui.notify(error, "warning");
		}
		this.open = undefined;
		if (!this.paused) this.defer();
	}
}
