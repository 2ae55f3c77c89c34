/**
 * Hands the worker's messages to Pi, with one guarantee: when the worker hears `settled`, each message that it sent
 * before is either in the transcript or gone for good. It can then send the missing ones again without doubling any.
 */
import { type ExtensionAPI, type ExtensionContext, resizeImage } from "@earendil-works/pi-coding-agent";
import { isContextOverflow } from "@earendil-works/pi-ai";
import type { Person } from "./internals.ts";
import type { Fields, Link } from "./link.ts";

type Message = Parameters<ExtensionAPI["sendMessage"]>[0];

const MESSAGE_TYPE = "subagent";
const RETRY_MS = 50;
/** About ten seconds. They are counted, and not timed, since the machine may sleep. */
const STUCK_TRIES = 200;

export class Courier {
	private waiting: Message[] = [];
	/** Given to Pi and not yet seen in the conversation. */
	private delivered = 0;
	/** A message was given to an idle Pi, which has not started on it yet. */
	private starter?: { details: unknown; tries: number };
	private running = false;
	private signal?: AbortSignal;
	private settling = false;
	private timer?: NodeJS.Timeout;
	/** Who aborted this run of Pi's, where that is known. */
	private cutBy?: "worker" | "person" | "compaction";
	/** An extension aborted the run, and may be about to compact or to start another. */
	private undecided?: NodeJS.Timeout;
	/** What the transcript does not show of how the run went. */
	private aftermath: { overflowed?: boolean; trouble?: string } = {};

	constructor(
		private readonly pi: ExtensionAPI,
		private readonly worker: Link,
		private readonly context: () => ExtensionContext | undefined,
		private readonly person: Person,
	) {
		pi.on("agent_start", () => {
			this.running = true;
			this.cutBy = this.undecided = void clearTimeout(this.undecided);
			worker.tell("working");
			this.pump();
		});
		pi.on("context", (_event, { signal }) => {
			// A tool may take its time to end, so the key is looked for now.
			signal?.addEventListener("abort", this.onAbort);
			this.signal = signal;
		});
		pi.on("session_before_compact", ({ willRetry }) => {
			this.aftermath.overflowed ||= willRetry;
			if (this.undecided) this.cutBy ??= "compaction";
		});
		pi.on("session_compact_failed", ({ errorMessage, aborted }) => {
			this.aftermath.trouble = errorMessage;
			if (this.undecided) this.cutBy = aborted && person.justActed ? "person" : (this.cutBy ?? "compaction");
		});
		pi.on("message_end", ({ message }) => {
			if (message.role === "assistant") this.aftermath = { overflowed: isContextOverflow(message) };
			if (message.role !== "custom" || message.customType !== MESSAGE_TYPE) return;
			this.delivered--;
			this.starter = undefined;
			this.pump();
		});
		pi.on("agent_settled", (event) => {
			// An older Pi takes an abort that comes before the request for an error.
			const aborted = event.aborted || Boolean(this.signal?.aborted);
			[this.running, this.signal] = [false, undefined];
			if (aborted) this.onAbort();
			return aborted && !this.cutBy ? this.settleWhenQuiet() : this.settle(aborted);
		});
		pi.on("session_shutdown", async ({ reason }) => {
			[this.timer, this.undecided].forEach(clearTimeout);
			// An older Pi quits without settling.
			if (reason === "quit" && this.running && person.justActed) {
				this.cutBy = "person";
				await this.settle(true);
			}
		});
	}

	private readonly onAbort = (): void => {
		if (this.person.justActed) this.cutBy ??= "person";
	};

	async deliver({ id, text, images }: Fields): Promise<void> {
		const content: Exclude<Message["content"], string> = [{ type: "text", text }];
		for (const image of images) {
			const fitted = await resizeImage(Buffer.from(image.data, "base64"), image.mime);
			if (!fitted) {
				const working = Boolean(this.running || this.starter || this.waiting.length);
				return this.worker.tell("refused", { id, working, reason: `Pi cannot read the image ${image.name}` });
			}
			content.push({ type: "image", data: fitted.data, mimeType: fitted.mimeType });
		}
		if (this.settling) return;
		this.waiting.push({ customType: MESSAGE_TYPE, content, display: true, details: { id } });
		this.pump();
	}

	abort(): void {
		if (this.settling) return;
		this.waiting = [];
		this.cutBy = "worker";
		const context = this.context();
		if (this.running || this.starter || context?.isIdle() === false) context?.abort();
		else void this.settle(true);
	}

	/** Pi must be idle at two looks in a row, since it also is for a moment between a compaction and what follows. */
	private settleWhenQuiet(wasIdle = false): void {
		this.undecided = setTimeout(() => {
			const isIdle = this.context()?.isIdle();
			if (isIdle && wasIdle) void this.settle(true);
			else this.settleWhenQuiet(isIdle);
		}, RETRY_MS);
	}

	/** Pi waits for this, so the transcript stands still while the worker decides whether the turn is over. */
	private async settle(aborted: boolean): Promise<void> {
		const by = this.cutBy ?? "extension";
		this.cutBy = this.undecided = void clearTimeout(this.undecided);
		this.settling = true;
		this.waiting = [];
		// Aborting an idle Pi empties its queue, where a steer would otherwise linger until the next turn.
		if (this.delivered > (this.starter ? 1 : 0)) this.context()?.abort();
		this.delivered = this.starter ? 1 : 0;
		await this.worker.ask("settled", { aborted, by, ...this.aftermath, holding: this.starter?.details }, () => {
			this.settling = false;
		});
	}

	private pump(): void {
		clearTimeout(this.timer);
		const context = this.context();
		if (!context || this.worker.dying || this.undecided) return;
		if (this.starter) {
			// Pi reports a run that fails to start on its screen only.
			this.starter.tries = context.isIdle() ? this.starter.tries + 1 : 0;
			if (this.starter.tries > STUCK_TRIES) return this.worker.tell("stuck");
		} else if (this.running) {
			for (const message of this.waiting.splice(0)) this.hand(message);
		} else if (this.waiting.length && context.isIdle()) {
			const message = this.waiting.shift()!;
			this.starter = { details: message.details, tries: 0 };
			this.hand(message);
		}
		// No event says that Pi has become idle again, after a compaction for one.
		if (this.starter || this.waiting.length) this.timer = setTimeout(() => this.pump(), RETRY_MS);
	}

	private hand(message: Message): void {
		this.delivered++;
		this.pi.sendMessage(message, { triggerTurn: true, deliverAs: "steer" });
	}
}
