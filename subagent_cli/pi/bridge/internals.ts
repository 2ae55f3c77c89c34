/** What the worker must know and Pi has no event for. Each is learnt by wrapping one method, of Pi's or of Node's. */
import { ChildProcess } from "node:child_process";
import { randomBytes } from "node:crypto";
import fs, { appendFileSync, rmSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { Agent } from "@earendil-works/pi-agent-core";
import { type ExtensionAPI, getAgentDir, InteractiveMode, SettingsManager } from "@earendil-works/pi-coding-agent";
import { getKeybindings } from "@earendil-works/pi-tui";
import type { Fields, Link } from "./link.ts";

/** `/quit` takes up to a second from its Enter to the abort. */
const KEY_MS = 1500;
const ORDERS = ["app.interrupt", "app.clear", "app.exit", "app.message.dequeue", "tui.input.submit"] as const;
const ORIGINAL = Symbol.for("subagent.original");
const ENDINGS = ["SIGTERM", "SIGHUP", "uncaughtException"];
const OUTPUT_FILE = /^pi-[\w-]+-[0-9a-f]{16}\.\w+$/;
const PRIVATE = { mode: 0o600 };

/** What this Pi does not have. Its compiled binary runs on Bun, whose `spawn` is not given the variables. */
export const lacking = new Set<string>(process.versions.bun ? ["Node", "ChildProcess.spawn"] : []);

type Wrapper = (original: (...values: any[]) => any, values: any[], self: any) => any;

/** `method` is its name with that of its owner. */
function wrap(owner: any, method: string, wrapper: Wrapper): void {
	if (!wrapIfThere(owner, method.split(".").at(-1)!, wrapper)) lacking.add(method);
}

/** After `/reload`, the new wrapper takes the place of the old. */
export function wrapIfThere(owner: any, name: string, wrapper: Wrapper): boolean {
	const original = owner?.[name]?.[ORIGINAL] ?? owner?.[name];
	if (!original) return false;
	owner[name] = function (...values: any[]) {
		return wrapper(original.bind(this), values, this);
	};
	owner[name][ORIGINAL] = original;
	return true;
}

/** Pi goes on with empty settings where it cannot read them, as while another Pi has their lock. */
export function reportLostSettings(worker: Link): void {
	wrap(SettingsManager?.prototype, "SettingsManager.drainErrors", (drain) => {
		const errors = drain();
		for (const { path, error } of errors) worker.tell("settings", { error: `${path}: ${error.message}`, locked: error.code === "ELOCKED" });
		return errors;
	});
}

/**
 * Every Pi notes a crash or a lost terminal in one file, and the next to start shows that as its own. A child's note goes
 * into its run's folder instead, and it takes no note that was meant for the person.
 */
export function keepCrashesApart(folder: string): void {
	const shared = join(getAgentDir(), "crashes.json");
	wrap(fs, "readFileSync", (read, values) => (values[0] === shared ? "[]" : read(...values)));
	wrap(fs, "writeFileSync", (write, values) => (values[0] === shared ? write(`${folder}/crashes.json`, values[1], PRIVATE) : write(...values)));
	syncBuiltinESMExports();
}

/** A refresh token works once, so a Pi that ends while it renews one logs the user out. A file says when that is. */
export function guardLogin(pi: ExtensionAPI, folder: string): void {
	const mark = `${folder}/renewing`;
	let renewals = 0;
	let exit: (() => void) | undefined;
	// A Pi that is on its way out has given up its own handlers, so a second signal or a lost terminal would end it.
	const ignore = () => {};
	// A Pi that loses its terminal gives itself only five seconds.
	wrap(process, "exit", (original, [code]) => (renewals ? void (exit = () => original(code)) : original(code)));
	pi.on("session_start", (_event, { modelRegistry }) =>
		wrap((modelRegistry as any).runtime?.credentials, "credentials.modify", async (modify, [provider, change, options]) => {
			let began = false;
			const underLock = (credential: unknown) => {
				began = true;
				if (!renewals++) for (const ending of ENDINGS) process.on(ending, ignore);
				quietly(() => writeFileSync(mark, String(process.pid), PRIVATE));
				return change(credential);
			};
			try {
				return await modify(provider, underLock, options);
			} finally {
				if (began && !--renewals) {
					for (const ending of ENDINGS) process.off(ending, ignore);
					rmSync(mark, { force: true });
					exit?.();
				}
			}
		}),
	);
}

/**
 * Each shell tool runs detached, in a session of its own. It gets these changes to its environment, where null removes a
 * variable; and its session is noted, so that all it starts can be found even where no environment can be read.
 */
export function adoptShells(folder: string, changesNow: () => Record<string, string | null>): void {
	const note = (pid: number, what: string) =>
		quietly(() => appendFileSync(`${folder}/sessions`, `${pid} ${what} ${Date.now() / 1000}\n`, PRIVATE));
	wrap(ChildProcess.prototype, "ChildProcess.spawn", (spawn, [options], child: ChildProcess) => {
		if (!options.detached) return spawn(options);
		const changes = { ...changesNow() };
		// Pi puts the folder of its own tools before the path that it was given.
		const path: string = options.envPairs?.find((pair: string) => pair.startsWith("PATH="))?.slice(5) ?? "";
		if (changes.PATH && process.env.PATH && path.endsWith(process.env.PATH)) {
			changes.PATH = path.slice(0, -process.env.PATH.length) + changes.PATH;
		}
		const kept = options.envPairs?.filter((pair: string) => !Object.hasOwn(changes, pair.split("=", 1)[0]));
		const added = Object.entries(changes).flatMap(([name, value]) => (value === null ? [] : [`${name}=${value}`]));
		const result = spawn(kept ? { ...options, envPairs: [...kept, ...added] } : options);
		const { pid } = child;
		if (pid) {
			note(pid, "began");
			child.once("exit", () => note(pid, "ended"));
		}
		return result;
	});
}

/** Pi keeps a tool's long output in the system's temporary folder. Each such file is noted, to go with the run. */
export function noteOutputFiles(folder: string): void {
	const noting = (create: (...values: any[]) => any, values: any[]) => {
		const isOutput = typeof values[0] === "string" && dirname(values[0]) === resolve(tmpdir()) && OUTPUT_FILE.test(basename(values[0]));
		if (isOutput) quietly(() => appendFileSync(`${folder}/outputs`, `${values[0]}\0`, PRIVATE));
		return create(...values);
	};
	wrap(fs, "createWriteStream", noting);
	wrap(fs.promises, "writeFile", noting);
	syncBuiltinESMExports();
}

function quietly(write: () => void): void {
	try {
		write();
	} catch {
		// A full disk must not keep the thing itself from happening.
	}
}

/** What a person does in the pane, as against what an extension does in their name. */
export class Person {
	private keyAt = -Infinity;

	constructor(pi: ExtensionAPI) {
		pi.on("session_start", (_event, ctx) => {
			ctx.ui.onTerminalInput((data) => {
				if (ORDERS.some((order) => getKeybindings().matches(data, order))) this.keyAt = performance.now();
				return undefined;
			});
		});
		pi.on("input", () => void (this.keyAt = -Infinity));
	}

	/** Whether a key that gives Pi an order, such as Escape, has just been pressed. */
	get justActed(): boolean {
		return performance.now() - this.keyAt < KEY_MS;
	}
}

/**
 * What is typed while Pi works waits in Pi's memory alone. The worker is given a copy, and the message a mark that goes
 * into the transcript with it. An extension's message gets a mark without an id.
 */
export function keepTyped(pi: ExtensionAPI, worker: Link, person: Person): void {
	const queued = new Set<string>();
	let [byExtension, startedByExtension] = [false, false];
	const tell = (kind: string, content: Fields[], piHasIt: boolean) => {
		const id = `typed-${randomBytes(8).toString("hex")}`;
		const text = content.flatMap((part) => part.text ?? []).join("\n");
		const images = content.flatMap(({ data, mimeType }) => (data ? [{ name: "pasted", mime: mimeType, data }] : []));
		worker.tell("typed", { id, follow_up: kind === "followUp", text, images, pi_has_it: piHasIt });
		return id;
	};
	pi.on("input", ({ source, streamingBehavior }) => {
		byExtension = source === "extension";
		if (!streamingBehavior) startedByExtension = byExtension;
	});
	for (const kind of ["steer", "followUp"]) {
		wrap(Agent?.prototype, `Agent.${kind}`, (queue, [message], agent: Agent) => {
			// Another agent, such as an extension's own, has no part in this conversation.
			if (message.role === "user" && agent.sessionId === sessionId) {
				message.subagent = byExtension ? {} : { id: tell(kind, message.content, true) };
				if (!byExtension) queued.add(message.subagent.id);
			}
			return queue(message);
		});
	}
	let sessionId: string | undefined;
	pi.on("session_start", (_event, ctx) => void (sessionId = ctx.sessionManager.getSessionId()));
	pi.on("message_end", ({ message }: Fields) => {
		if (message.role === "user" && startedByExtension) message.subagent ??= {};
		queued.delete(message.subagent?.id);
	});
	wrap(Agent?.prototype, "Agent.clearAllQueues", (clear) => {
		if (queued.size && person.justActed) worker.tell("taken_back", { ids: [...queued] });
		queued.clear();
		return clear();
	});
	// During a compaction it would not even reach Pi's queue, so the worker delivers it. Only Pi can expand a command.
	wrap(InteractiveMode?.prototype, "InteractiveMode.queueCompactionMessage", (queue, [text, kind], screen) => {
		if (text.startsWith("/")) return queue(text, kind);
		tell(kind, [{ text }], false);
		screen.editor.setText("");
		screen.showStatus("Your message will be sent after the compaction.");
	});
}
