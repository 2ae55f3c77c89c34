/** `/subagent` lends the terminal to `subagent top`, so the two have one screen and one set of keys. */
import { spawn } from "node:child_process";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { inert } from "./text.ts";
import { personsEnvironment } from "./watcher.ts";

/** Pi keeps running meanwhile, and draws itself anew afterwards. */
export async function showTop(ctx: ExtensionContext, run: string): Promise<void> {
	if (ctx.mode !== "tui") return ctx.ui.notify("/subagent needs Pi's own terminal. Run `subagent top` in another.", "warning");
	const trouble = await ctx.ui.custom<string>((tui, _theme, _keys, done) => {
		tui.stop();
		// Until top reads the terminal, a key must neither be echoed nor, as Ctrl-C, end Pi.
		process.stdin.setRawMode?.(true);
		const session = `--session=${ctx.sessionManager.getSessionId()}`;
		const top = spawn("subagent", ["top", session, ...(run ? ["--", run] : [])], {
			stdio: ["inherit", "inherit", "pipe"],
			env: personsEnvironment(),
		});
		let words = "";
		top.stderr.on("data", (data) => (words += data));
		top.on("error", (error) => (words = `${error.message}. Run \`subagent doctor\`.`));
		top.on("close", (status, signal) => {
			process.stdin.setRawMode?.(false);
			tui.start();
			tui.requestRender(true);
			done(status === 0 ? "" : words.trim().replace(/^error: /, "") || `subagent top ended with ${signal ?? status}`);
		});
		return { render: () => [], invalidate() {} };
	});
	if (trouble) ctx.ui.notify(trouble.split("\n").map(inert).join("\n"), "error");
}
