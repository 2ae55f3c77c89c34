/** Loaded into a parent Pi. It relays and draws; `subagent watch --parent` makes the decisions. */
import { join } from "node:path";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Family } from "./family.ts";
import { drawReport, REPORT_TYPE } from "./report-view.ts";

/** The rest is loaded this long after Pi's start, or when first needed, so as not to compete with the first request. */
const DEFER_MS = 300;
const ROLL_CALL = "subagent:roll-call";

/** The Pi package and `subagent setup` may both load this. */
function isFirst(pi: ExtensionAPI): boolean {
	const others: string[] = [];
	pi.events.emit(ROLL_CALL, others);
	if (others.length) return false;
	const leave = pi.events.on(ROLL_CALL, (present) => void (present as string[]).push(import.meta.dirname));
	pi.on("session_shutdown", leave);
	return true;
}

export default function extension(pi: ExtensionAPI): void {
	if (!isFirst(pi)) return;
	let load: (() => Promise<Family>) | undefined;
	let loaded: Promise<Family> | undefined;
	const family = () => (loaded ??= load?.());

	// Pi draws the stored conversation before the rest is loaded.
	pi.registerMessageRenderer(REPORT_TYPE, drawReport);
	pi.on("resources_discover", () => ({ skillPaths: [join(import.meta.dirname, "../../skill")] }));
	pi.on("session_start", ({ reason }, ctx) => {
		// The bash tool sets these itself. A person's `!subagent spawn` would go without.
		process.env.PI_SESSION_ID = ctx.sessionManager.getSessionId();
		process.env.PI_SESSION_FILE = ctx.sessionManager.getSessionFile() ?? "";
		load = async () => new (await import("./family.ts")).Family(pi, ctx, reason === "reload");
		setTimeout(family, reason === "startup" ? DEFER_MS : 0);
	});
	pi.on("after_provider_response", () => void family());
	pi.on("session_shutdown", async ({ reason }) => (await family())?.leave(reason));
	pi.on("turn_end", async (event) => (await family())?.reports.atBoundary(event));
	pi.on("agent_settled", async ({ aborted }) => (await family())?.reports.onSettled(aborted));

	const description = "Watch, read and steer subagents; give a name to open one";
	const handler = async (run: string, ctx: ExtensionContext) => (await family())?.showTop(ctx, run.trim());
	const getArgumentCompletions = async (typed: string) => (await family())?.complete(typed) ?? null;
	for (const name of ["subagent", "subagents"]) pi.registerCommand(name, { description, handler, getArgumentCompletions });
	pi.registerShortcut("alt+a", { description: "Watch, read and steer subagents", handler: (ctx) => handler("", ctx) });
}
