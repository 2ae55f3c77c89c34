/** The bridge's connection to its worker: one JSON object a line, each way. */
import { connect, type Socket } from "node:net";
import { createInterface } from "node:readline";

export type Fields = Record<string, any>;

/** One link serves the whole process, so that `/reload`, which creates extensions anew, does not disturb it. */
export function link(folder: string): Link {
	const shared = globalThis as { subagentLink?: Link };
	return (shared.subagentLink ??= new Link(folder));
}

export class Link {
	/** Pi is on its way out. What it reports now, such as an aborted reply, is not how the turn ended. */
	dying = false;
	onCommand: (command: Fields) => Promise<void> | void = () => {};
	onDying: () => void = () => {};
	private readonly socket: Socket;
	private readonly asked = new Map<number, (answer: Fields | undefined) => void>();
	private questions = 0;

	constructor(folder: string) {
		// A relative path fits a socket address however deep the folder is. Node connects before it returns.
		const cwd = process.cwd();
		process.chdir(folder);
		this.socket = connect("worker.sock");
		process.chdir(cwd);
		this.socket.on("error", () => {});
		for (const signal of ["SIGTERM", "SIGHUP"] as const) process.prependOnceListener(signal, () => this.die());
		void this.listen();
	}

	tell(type: string, fields: Fields = {}): void {
		if (!this.dying) this.socket.write(`${JSON.stringify({ type, ...fields })}\n`);
	}

	/** Resolves to undefined if the worker is lost, which callers take as a refusal. */
	ask(type: string, fields: Fields = {}, onAnswer?: (answer?: Fields) => void): Promise<Fields | undefined> {
		if (this.dying) return Promise.resolve(undefined);
		const question = ++this.questions;
		this.tell(type, { ...fields, question });
		return new Promise((resolve) =>
			this.asked.set(question, (answer) => {
				onAnswer?.(answer);
				resolve(answer);
			}),
		);
	}

	/** Answers and commands are handled strictly in the order in which the worker sent them. */
	private async listen(): Promise<void> {
		try {
			// The worker writes ASCII only, so readline's other line ends cannot occur.
			for await (const line of createInterface({ input: this.socket })) {
				const message: Fields = JSON.parse(line);
				if (this.dying) continue;
				if (message.type !== "answer") await this.onCommand(message);
				this.asked.get(message.question)?.(message);
				this.asked.delete(message.question);
			}
		} catch (error) {
			console.error(`subagent bridge: ${error}`);
		}
		// Nobody would record or limit what Pi does from here on.
		this.die();
		process.kill(process.pid, "SIGTERM");
	}

	private die(): void {
		this.dying = true;
		this.onDying();
		for (const resolve of this.asked.values()) resolve(undefined);
		this.asked.clear();
	}
}
