/** The one process that the extension keeps. While it lives, the session has a parent. */
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { resolve } from "node:path";
import { createInterface } from "node:readline";

export type Fields = Record<string, any>;

const ANSWER_MS = 5000;

/** For what carries the person's approvals, which are refused from anything that Pi has marked as an agent's. */
export function personsEnvironment(): NodeJS.ProcessEnv {
	const home = process.env.SUBAGENT_HOME;
	return { ...process.env, AI_AGENT: undefined, SUBAGENT_HOME: home && !home.startsWith("~") ? resolve(home) : home };
}

export class Watcher {
	onEvent: (event: Fields) => void = () => {};
	onDeath: (cause: string) => void = () => {};
	private readonly process: ChildProcessWithoutNullStreams;
	private readonly asked = new Map<number | string, (answer: Fields) => void>();
	private questions = 0;
	private dead = false;

	constructor(hello: Fields) {
		// In a session of its own it outlives a Pi that is killed, and then dismisses the children.
		this.process = spawn("subagent", ["watch", "--parent"], { detached: true, cwd: "/", env: personsEnvironment() });
		let words = "";
		this.process.stderr.on("data", (data) => (words = `${words}${data}`.slice(-300)));
		this.process.stdin.on("error", () => {});
		this.process.on("error", (error) => this.die(error.message));
		this.process.on("close", (status, signal) => this.die(words.trim() || signal || `exit status ${status}`));
		// It writes ASCII only, so readline's other line ends cannot occur.
		createInterface({ input: this.process.stdout }).on("line", (line) => this.hear(line));
		this.tell("hello", hello);
	}

	tell(type: string, fields: Fields = {}): void {
		this.process.stdin.write(`${JSON.stringify({ type, ...fields })}\n`);
	}

	/** Resolves to no fields if it does not answer, so that Pi is never held up for long. */
	ask(type: string, fields: Fields = {}): Promise<Fields> {
		const question = ++this.questions;
		this.tell(type, { ...fields, question });
		return this.expect(question);
	}

	/** Resolves to how many runs were interrupted, which is none while the session has another parent. */
	async end(): Promise<number> {
		this.onDeath = () => {};
		this.process.stdin.end();
		return (await this.expect("left")).interrupted ?? 0;
	}

	private expect(key: number | string): Promise<Fields> {
		if (this.dead) return Promise.resolve({});
		return new Promise((resolve) => {
			const timer = setTimeout(() => this.asked.get(key)?.({}), ANSWER_MS);
			this.asked.set(key, (answer) => {
				clearTimeout(timer);
				this.asked.delete(key);
				resolve(answer);
			});
		});
	}

	private hear(line: string): void {
		try {
			const event: Fields = JSON.parse(line);
			(this.asked.get(event.event === "answer" ? event.question : event.event) ?? this.onEvent)(event);
		} catch (error) {
			// An exception from here would end Pi.
			this.process.kill("SIGKILL");
			this.die(String(error));
		}
	}

	private die(cause: string): void {
		if (this.dead) return;
		this.dead = true;
		for (const resolve of this.asked.values()) resolve({});
		this.onDeath(cause);
	}
}
