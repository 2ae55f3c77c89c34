/** Puts Pi's own tools in the sandbox. The worker says how that is started; what comes back from it is only ever a result. */
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import * as own from "@earendil-works/pi-coding-agent";
import type { Fields, Link } from "./link.ts";

const TOOLS = ["Read", "Bash", "Edit", "Write", "Grep", "Find", "Ls"] as const;
const ABORT_MS = 2000;
const LONGEST_LINE = 1 << 27;

export type Git = (words: string[], signal?: AbortSignal) => Promise<{ code: number; stdout: string; stderr: string }>;

/** Returns a way to run git there. The sandbox outlasts `/reload`, as the link does. */
export function confineTools(pi: own.ExtensionAPI, worker: Link, setup: Fields): Git {
	const shared = globalThis as { subagentSandbox?: Sandbox };
	const sandbox = (shared.subagentSandbox ??= new Sandbox(worker));
	const note = async (text: string) => (await worker.ask("confined", { text: text.slice(-8000) }))?.note ?? "";
	for (const tool of TOOLS) {
		const definition: own.ToolDefinition<any, any> = own[`create${tool}ToolDefinition`](setup.sandbox.cwd);
		pi.registerTool({
			...definition,
			execute: async (_id, input, signal, onUpdate, { model }) => {
				const { shellPath, shellCommandPrefix: commandPrefix, images } = pi.getSettings();
				const options = { shellPath, commandPrefix, autoResizeImages: images?.autoResize, exposeSessionEnvironment: false };
				const facts = model && { id: model.id, input: model.input, inputLimits: (model as Fields).inputLimits };
				try {
					const call = { tool, input, options, model: facts, env: setup.shell };
					const result = plain(await sandbox.call(call, signal, (update) => onUpdate?.(plain(update))));
					const last = result.content.at(-1);
					if (tool === "Bash" && last?.type === "text") last.text += await note(last.text);
					return result;
				} catch (error: any) {
					throw new Error(error.message + (await note(error.message)));
				}
			},
		});
	}
	// It starts while the model writes, and so delays neither the first request nor, as a rule, the first call.
	pi.on("message_start", ({ message }) => {
		if (message.role === "assistant") sandbox.start().catch(() => {});
	});
	return (input, signal) => sandbox.call({ tool: "git", input, env: setup.shell }, signal) as ReturnType<Git>;
}

/** A result could also end the turn, or add to the bill. */
function plain({ content, details, structuredContent, isError }: Fields) {
	const parts = content.map(({ text, data, mimeType }: Fields) =>
		data ? { type: "image", data: String(data), mimeType: String(mimeType) } : { type: "text", text: String(text) },
	);
	return { content: parts as any[], details, structuredContent, ...(isError ? { isError: true } : {}) };
}

class Sandbox {
	private server: Promise<ChildProcessWithoutNullStreams> | undefined;
	private readonly hearers = new Map<number, (message: Fields) => void>();
	private calls = 0;

	constructor(private readonly worker: Link) {}

	start(): Promise<ChildProcessWithoutNullStreams> {
		return (this.server ??= this.launch());
	}

	async call(call: Fields, signal?: AbortSignal, onUpdate?: (update: Fields) => void): Promise<Fields> {
		await this.renew();
		const [server, id] = [await this.start(), ++this.calls];
		if (signal?.aborted) throw new Error("Operation aborted");
		let timer: NodeJS.Timeout | undefined;
		const abort = () => {
			server.stdin.write(`${JSON.stringify({ id })}\n`);
			timer = setTimeout(() => server.kill("SIGKILL"), ABORT_MS);
		};
		signal?.addEventListener("abort", abort);
		try {
			return await new Promise((resolve, reject) => {
				this.hearers.set(id, ({ update, result, error }) => (update ? onUpdate?.(update) : result ? resolve(result) : reject(new Error(error))));
				server.stdin.write(`${JSON.stringify({ id, ...call })}\n`);
			});
		} finally {
			clearTimeout(timer);
			signal?.removeEventListener("abort", abort);
			this.hearers.delete(id);
		}
	}

	/** End it, if the worker says that it no longer guards all that it should. */
	private async renew(): Promise<void> {
		const running = this.server;
		const server = await running;
		if (!server || !(await this.worker.ask("confining"))?.anew || this.server !== running) return;
		server.kill("SIGKILL");
		await once(server, "close");
	}

	private async launch(): Promise<ChildProcessWithoutNullStreams> {
		const program = await this.worker.ask("sandbox", { node: process.execPath, pi: own.getPackageDir() });
		if (!program?.arguments) throw new Error("subagent is no longer running.");
		const server = spawn(program.arguments[0], program.arguments.slice(1), { cwd: "/", env: program.env });
		let [unread, lastWords, isUp] = ["", "", false];
		server.stdin.on("error", () => {});
		server.on("error", (error) => (lastWords = error.message));
		server.stderr.on("data", (data) => (lastWords = (lastWords + data).slice(-1000)));
		server.stdout.setEncoding("utf8").on("data", (data: string) => {
			const lines = data.split("\n");
			lines[0] = unread + lines[0];
			unread = lines.pop()!;
			isUp = true;
			try {
				if (unread.length > LONGEST_LINE) throw new Error("too long");
				for (const message of lines.map((line) => JSON.parse(line))) this.hearers.get(message.id)?.(message);
			} catch {
				server.kill("SIGKILL");
			}
		});
		server.on("close", (_status, signal) => {
			this.server = undefined;
			if (!isUp && !signal && lastWords) this.worker.tell("sandbox_failed", { error: lastWords.trim() });
			const error = "The sandbox ended during this call, with all that ran in it. The next call starts a new one.";
			for (const hear of this.hearers.values()) hear({ error });
		});
		return server;
	}
}
