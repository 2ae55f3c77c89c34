/** Loaded into every child's Pi. It relays between Pi and the worker, which makes every decision. */
import { resolve } from "node:path";
import * as ai from "@earendil-works/pi-ai";
import { type ExtensionAPI, type ExtensionContext, VERSION } from "@earendil-works/pi-coding-agent";
import { Courier } from "./courier.ts";
import type { Goal } from "./goal.ts";
import { adoptShells, guardLogin, keepCrashesApart, keepTyped, lacking, noteOutputFiles, Person, reportLostSettings } from "./internals.ts";
import { type Fields, link } from "./link.ts";
import { pathsOf } from "./paths.ts";
import { decidedTrust } from "./trust.ts";
import { spareUnseen } from "./unseen.ts";

/** Python cannot read JSON that is nested ten times as deep. */
const DEEPEST = 100;
/** Of a running tool's output, in characters. */
const OUTPUT_SHOWN = 8000;

export default async function bridge(pi: ExtensionAPI): Promise<void> {
	const folder = process.env.SUBAGENT_RUN_FOLDER;
	if (!folder) return;
	keepCrashesApart(folder);
	const worker = link(folder);
	let context: ExtensionContext | undefined;
	let goal: Goal | undefined;
	const person = new Person(pi);
	const courier = new Courier(pi, worker, () => context, person);
	worker.onDying = () => context?.abort();
	worker.onCommand = async (command) => {
		// What arrives in the middle of a reload is sent again after `ready`.
		if (command.type === "deliver" && context) await courier.deliver(command);
		if (command.type === "goal" && context) (goal ??= new (await import("./goal.ts")).Goal(pi, worker)).set(command.text);
		if (command.type === "abort") courier.abort();
		if (command.type === "footer") context?.ui.setStatus("subagent", command.text);
	};
	const setup = (await worker.ask("hello", { version: VERSION })) ?? {};
	reportLostSettings(worker);
	guardLogin(pi, folder);
	adoptShells(folder, () => setup.shell);
	noteOutputFiles(folder);
	keepTyped(pi, worker, person);
	spareUnseen();
	const confinedGit = setup.sandbox && (await import("./sandbox.ts")).confineTools(pi, worker, setup);
	if (setup.tools?.includes("git_read")) (await import("./git-read.ts")).registerGitRead(pi, setup.built_on, confinedGit);
	if (setup.can_ask) (await import("./ask.ts")).registerAsk(pi, worker);

	// Nobody is there to answer a dialog before the session starts.
	pi.on("project_trust", ({ cwd }) => {
		if (setup.sandbox) return { trusted: "no" };
		const trusted = decidedTrust(cwd);
		if (trusted === null) worker.tell("untrusted");
		else if (!process.env.SUBAGENT_ORIGIN) return { trusted: "undecided" };
		return { trusted: trusted ? "yes" : "no" };
	});
	const skipNotice = () =>
		setImmediate(() => {
			// "Press any key to continue" is the only one-time reader of the terminal.
			if (process.stdin.rawListeners("data").some((reader) => "listener" in reader)) process.stdin.emit("data", "");
		});
	process.stdin.on("newListener", skipNotice);

	// This event follows every extension's session_start, so their tools and guards are in place.
	pi.on("resources_discover", (_event, ctx) => {
		process.stdin.off("newListener", skipNotice);
		// Each frame of a spinner would wake tmux, which then looks at every one of its sessions.
		ctx.ui.setWorkingIndicator({ frames: [ctx.ui.theme.fg("accent", "•")] });
		setImmediate(async () => {
			// MCP servers connect in the background, and an extension may register a tool late.
			const [tools, since] = [() => pi.getAllTools().map((tool) => tool.name), performance.now()];
			const isAwaited = ([name, seconds]: [string, number]) =>
				performance.now() < since + seconds * 1000 && !tools().some((tool) => tool.toLowerCase() === name);
			while (Object.entries<number>(setup.awaited ?? {}).some(isAwaited)) await new Promise((resolve) => setTimeout(resolve, 50));
			const keyless = await keyProblem(ctx);
			context = ctx;
			worker.tell("ready", {
				...describeModel(ctx),
				tools: tools(),
				keyless,
				lacks: [...lacking],
				priced: Boolean(ctx.model?.cost?.output),
				listed: Boolean(ctx.model && ctx.modelRegistry.find(ctx.model.provider, ctx.model.id)),
				usable: setup.models ? ctx.modelRegistry.getAvailable().map(({ provider, id, name }) => [provider, id, name ?? id]) : [],
				default_provider: pi.getSettings().defaultProvider,
			});
		});
	});
	pi.on("session_shutdown", () => {
		context = undefined;
	});

	const describeModel = ({ model }: ExtensionContext) => ({
		model: model && model.provider !== "unknown" ? `${model.provider}/${model.id}` : null,
		thinking: pi.getThinkingLevel(),
		sees_images: Boolean(model?.input.includes("image") && !pi.getSettings().images?.blockImages),
	});
	pi.on("model_select", (_event, ctx) => worker.tell("model", describeModel(ctx)));
	pi.on("thinking_level_select", (_event, ctx) => worker.tell("model", describeModel(ctx)));

	pi.on("before_agent_start", ({ systemPromptOptions: prompt }) => {
		prompt.appendSystemPrompt = [prompt.appendSystemPrompt, setup.addition].filter(Boolean).join("\n\n");
		goal?.addTo(prompt.sections);
		const wanted = (name: string, path: string) =>
			setup.skills?.some((each: string) => each === name || path.startsWith(resolve(each))) ?? true;
		prompt.skills = prompt.skills.filter(({ name, filePath }) => (name === "subagent" ? setup.spawns : wanted(name, filePath)));
		prompt.contextFiles = prompt.contextFiles.filter(({ path }) => !setup.withheld?.includes(path));
		if (!setup.sandbox) return;
		prompt.contextFiles = setup.sandbox.context;
		prompt.skills = prompt.skills.filter(({ filePath }) => setup.sandbox.readable.some((each: string) => filePath.startsWith(each)));
	});

	// Pi waits for the worker's word before each model request and each tool call.
	let hasNoTools = false;
	pi.on("context", async (_event, ctx) => {
		const answer = await worker.ask("request");
		hasNoTools = answer?.no_tools;
		if (!answer?.allow) ctx.abort();
	});
	pi.on("before_provider_request", ({ payload }, { model }) => (hasNoTools ? withoutCalls(payload as Fields, model?.api ?? "") : undefined));
	// What the worker delivers now is in the very next request.
	pi.on("turn_end", async ({ toolResults }) => void (toolResults.length && (await worker.ask("stepped"))));
	pi.on("tool_call", async ({ toolName, input }, { signal, cwd }) => {
		if (isDeeper(input, DEEPEST)) return { block: true, reason: "Denied: its arguments are nested too deeply." };
		const withdraw = () => worker.tell("withdrawn");
		const paths = setup.located?.includes(toolName) ? await pathsOf(toolName, input, cwd) : [];
		const asked = worker.ask("tool", { tool: toolName, input, paths });
		if (signal?.aborted) withdraw();
		signal?.addEventListener("abort", withdraw);
		const answer = await asked;
		signal?.removeEventListener("abort", withdraw);
		setup.shell = answer?.shell ?? setup.shell;
		return answer?.allow ? undefined : { block: true, reason: answer?.reason ?? "Denied: subagent is no longer running." };
	});
	pi.on("tool_result", async ({ toolName, input, content, isError }, { cwd }) => {
		if (!setup.screened?.includes(toolName) || isError) return undefined;
		const text = content.map((part) => (part.type === "text" ? part.text : "")).join("\n");
		const answer = await worker.ask("result", { tool: toolName, paths: await pathsOf(toolName, input, cwd), text });
		return { content: [{ type: "text", text: answer?.text ?? "subagent is no longer running." }], details: {} };
	});
	let block: number | undefined;
	pi.on("message_start", () => void (block = undefined));
	pi.on("message_update", ({ assistantMessageEvent: update }) => {
		if (update.type === "text_delta" && update.delta) {
			const gap = block === undefined || block === update.contentIndex ? "" : "\n\n";
			block = update.contentIndex;
			worker.tell("text", { text: gap + update.delta });
		} else if (update.type === "thinking_delta" || update.type === "toolcall_delta") worker.tell("pulse");
	});
	const outputs = new Map<string, string>();
	const tellOutput = () => worker.tell("pulse", { output: [...outputs.values()].join("\n") });
	pi.on("tool_execution_update", ({ toolCallId, partialResult }) => {
		const parts: Fields[] = Array.isArray(partialResult?.content) ? partialResult.content : [];
		outputs.set(toolCallId, parts.flatMap((part) => part.text ?? []).join("\n").slice(-OUTPUT_SHOWN));
		tellOutput();
	});
	pi.on("tool_execution_end", ({ toolCallId }) => void (outputs.delete(toolCallId) && tellOutput()));
	pi.on("message_end", ({ message }) => {
		// The entry is written after this handler.
		const failed = message.role === "assistant" && message.stopReason === "error";
		if (failed && ai.isRetryableAssistantError?.(message) && !ai.isContextOverflow(message)) worker.tell("retryable");
		setImmediate(() => worker.tell("entry", { role: message.role, error: failed ? message.errorMessage : undefined }));
	});
	pi.on("session_before_compact", async () => ((await worker.ask("compacting"))?.allow ? undefined : { cancel: true }));
	pi.on("session_compact", () => worker.tell("entry"));
	pi.on("ui_prompt_start", ({ kind, title }) => worker.tell("dialog", { title: title || `a ${kind} dialog` }));
	pi.on("ui_prompt_end", () => worker.tell("dialog", { title: null }));
	pi.on("cache_warming_decision", async (_event, ctx) =>
		ctx.isIdle() || (await worker.ask("warming"))?.allow === false ? { action: "stop" } : undefined,
	);
	// When a limit ends is in no message of Pi's.
	pi.on("after_provider_response", ({ status, headers }) => {
		const timely = Object.entries(headers ?? {}).filter(([name]) => /retry-after|reset/i.test(name));
		if (status >= 400) worker.tell("response", { status, headers: Object.fromEntries(timely), resets_at: null });
	});
	pi.on("provider_stream_event", ({ data }: Fields) => {
		const resets_at = (data?.error ?? data?.response?.error)?.resets_at;
		if (resets_at) worker.tell("response", { headers: {}, resets_at });
	});

	const stay = (_event: unknown, ctx: ExtensionContext) => {
		ctx.ui.notify("A subagent keeps its one conversation. Spawn another for a new one.", "warning");
		return { cancel: true };
	};
	pi.on("session_before_switch", stay);
	pi.on("session_before_fork", stay);
}

/** The tools stay in the request, since a provider may refuse earlier calls without them. Bedrock has no such choice. */
function withoutCalls(payload: Fields, api: string): Fields {
	if (payload.config?.tools) return { ...payload, config: { ...payload.config, toolConfig: { functionCallingConfig: { mode: "NONE" } } } };
	if (!payload.tools?.length) return payload;
	if (api.startsWith("anthropic")) return { ...payload, tool_choice: { type: "none" } };
	if (api.startsWith("mistral")) return { ...payload, toolChoice: "none" };
	return api.includes("openai") ? { ...payload, tool_choice: "none" } : payload;
}

function isDeeper(value: unknown, levels: number): boolean {
	return typeof value === "object" && value !== null && (!levels || Object.values(value).some((each) => isDeeper(each, levels - 1)));
}

/** Why the model cannot be called, in Pi's words where it has any. */
async function keyProblem({ model, modelRegistry }: ExtensionContext): Promise<string | undefined> {
	if (!model || modelRegistry.hasConfiguredAuth(model)) return undefined;
	return modelRegistry.getProviderAuth(model.provider).then(
		(found) => (found ? undefined : `No API key found for ${model.provider}`),
		(error: Error) => error.message,
	);
}
