/** What `pi install` loads. The extension and the skill are the installed command's own, so they have its version. */
import { existsSync } from "node:fs";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default async function subagent(pi: ExtensionAPI): Promise<void> {
	if (process.env.SUBAGENT_RUN) return;
	const extension = (await pi.exec("subagent", ["--pi-extension"])).stdout.trim();
	if (existsSync(extension)) return (await import(extension)).default(pi);

	// Only a clone holds the command's source. A tarball has this file alone.
	const source = existsSync(`${import.meta.dirname}/pyproject.toml`) ? import.meta.dirname : "CLONE_OF_SUBAGENT";
	const text = `The subagent command is not on the PATH, or is too old. Run \`pipx install --force ${source}\` and \`pipx ensurepath\`, and start Pi in a new shell.`;
	pi.on("session_start", (_event, ctx) => ctx.ui.notify(text, "warning"));
}
