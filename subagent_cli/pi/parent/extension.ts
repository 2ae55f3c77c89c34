/** Loaded into a parent Pi. It relays and draws; `subagent watch --parent` makes the decisions. */
import { join } from "node:path";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Family } from "./family.ts";

export default function extension(pi: ExtensionAPI): void {
	let family: Promise<Family> | undefined;

	pi.on("resources_discover", () => ({ skillPaths: [join(import.meta.dirname, "../../skill")] }));
	pi.on("session_start", ({ reason }, ctx) => {
		// The bash tool sets these itself. A person's `!subagent spawn` would go without.
		process.env.PI_SESSION_ID = ctx.sessionManager.getSessionId();
		process.env.PI_SESSION_FILE = ctx.sessionManager.getSessionFile() ?? "";
		// The rest is loaded once Pi is up, to keep its start quick.
		family ??= new Promise((resolve) => setTimeout(resolve))
			.then(() => import("./family.ts"))
			.then(({ Family }) => new Family(pi, ctx, reason === "reload"));
	});
	pi.on("session_shutdown", async ({ reason }) => (await family)?.leave(reason));
	pi.on("turn_end", async (event) => (await family)?.reports.atBoundary(event));
	pi.on("agent_settled", async ({ aborted }) => (await family)?.reports.onSettled(aborted));

	const description = "List subagents, to attach, read an answer, stop or resume";
	const choose = async (ctx: ExtensionContext) => (await family)?.choose(ctx);
	for (const name of ["subagent", "subagents"]) pi.registerCommand(name, { description, handler: (_, ctx) => choose(ctx) });
	pi.registerShortcut("alt+a", { description, handler: choose });
}
