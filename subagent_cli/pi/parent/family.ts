/** One Pi session's view of its children, from `session_start` to `session_shutdown`. */
import { existsSync } from "node:fs";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Approvals } from "./approvals.ts";
import { Box, type Run } from "./box.ts";
import { Reports } from "./reports.ts";
import { inert } from "./text.ts";
import { type Fields, Watcher } from "./watcher.ts";

const RESTARTS = 3;

/** What outlasts an extension, which Pi creates anew at each reload and each change of session. */
const kept = ((globalThis as Fields).subagentParent ??= {}) as {
	predecessor?: Watcher;
	farewell?: string;
	complained?: boolean;
};

export class Family {
	readonly reports: Reports;
	private readonly runs = new Map<string, Run>();
	private readonly box: Box;
	private readonly approvals: Approvals;
	private watcher: Watcher;
	private restarts = 0;

	constructor(
		private readonly pi: ExtensionAPI,
		private readonly ctx: ExtensionContext,
		reloaded: boolean,
	) {
		this.box = new Box(ctx, this.runs);
		this.approvals = new Approvals(ctx, this.runs, this.box, (decision) => this.watcher.ask("decide", decision));
		this.reports = new Reports(pi, ctx, (seen) => this.watcher.ask("take", { seen }));
		this.watcher = this.watch(!reloaded);
		if (kept.farewell) ctx.ui.notify(kept.farewell, "warning");
		kept.farewell = undefined;
	}

	async showTop(ctx: ExtensionContext, run: string): Promise<void> {
		const { showTop } = await import("./top.ts");
		const goOn = this.approvals.pause();
		await showTop(ctx, run).finally(goOn);
	}

	/** Nothing is offered for a whole name, since Enter would then choose it and not run the command. */
	complete(typed: string): { value: string; label: string; description: string }[] | null {
		const all = [...this.runs.values()].map(({ name, handle, shown_state: state, label }) => {
			const value = name ?? handle;
			return { value, label: inert(value), description: name ? state : `${state}: ${inert(label)}` };
		});
		return typed && !all.some(({ value }) => value === typed) ? all.filter(({ value }) => value.startsWith(typed)) : null;
	}

	async leave(reason: string): Promise<void> {
		this.reports.close();
		this.approvals.pause();
		this.watcher.tell("seen", { seen: this.reports.seen() });
		this.watcher.onEvent = this.watcher.onDeath = () => {};
		this.box.close();
		await this.dismissPredecessor();
		if (reason === "reload") {
			// It stands for the parent until the next one is up, so that the children notice nothing.
			kept.predecessor = this.watcher;
			return;
		}
		const count = await this.watcher.end();
		if (!count) return;
		const which = count === 1 ? "1 subagent was interrupted. It carries" : `${count} subagents were interrupted. They carry`;
		const resumable = existsSync(this.ctx.sessionManager.getSessionFile() ?? "");
		const farewell = `${which} on ${resumable ? "when you resume that session" : "when you run `subagent resume`; `subagent list` shows the runs"}.`;
		if (reason === "quit") process.once("exit", () => console.error(farewell));
		else kept.farewell = farewell;
	}

	private watch(returning: boolean): Watcher {
		const session = this.ctx.sessionManager;
		const watcher = new Watcher({ returning, conversation: session.getSessionId(), transcript: session.getSessionFile() });
		let wasReady = false;
		watcher.onEvent = (event) => {
			wasReady ||= event.event === "ready";
			this.hear(event);
		};
		watcher.onDeath = (cause) => {
			const again = wasReady && this.restarts++ < RESTARTS;
			const outlook = again ? "It was started again." : "Run `subagent doctor`, then /reload.";
			if (!kept.complained) this.ctx.ui.notify(`subagent watch ended (${inert(cause)}). ${outlook}`, "warning");
			kept.complained = true;
			this.runs.clear();
			this.box.update();
			this.approvals.update();
			this.reports.onNews(false);
			if (again) this.watcher = this.watch(false);
		};
		return watcher;
	}

	private hear(event: Fields): void {
		if (event.event === "run") this.runs.set(event.handle, { ...(event as Run), seenAt: performance.now() });
		if (event.event === "removed") this.runs.delete(event.handle);
		if (event.event === "notice") this.ctx.ui.notify(inert(event.text), "warning");
		if (event.event === "news") this.reports.onNews(event.waiting);
		if (event.event === "usage") this.count(event);
		if (event.event === "ready") void this.dismissPredecessor().then(() => this.watcher.tell("look"));
		this.box.update();
		this.approvals.update();
	}

	private async dismissPredecessor(): Promise<void> {
		const predecessor = kept.predecessor;
		kept.predecessor = undefined;
		await predecessor?.end();
	}

	private count({ handle, model, usage }: Fields): void {
		const [provider, ...id] = model.split("/");
		const { input, output, cache_read: cacheRead, cache_write: cacheWrite } = usage;
		const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: usage.cost };
		const totalTokens = input + output + cacheRead + cacheWrite;
		// Pi has this from 1.8.
		this.pi.appendUsage?.({
			kind: "subagent",
			provider,
			model: id.join("/"),
			usage: { input, output, cacheRead, cacheWrite, totalTokens, cost },
			note: handle,
		});
	}
}
