// Written by `subagent setup`; `subagent setup --remove` deletes it. The extension itself is in the package.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default async function subagent(pi: ExtensionAPI): Promise<void> {
	if (process.env.SUBAGENT_RUN) return;
	// This folder holds `subagent` alone, so that the package's own Python does not shadow the user's.
	const bin = join(import.meta.dirname, "bin");
	const path = process.env.PATH?.split(delimiter) ?? [];
	if (!path.includes(bin)) process.env.PATH = [bin, ...path].join(delimiter);

	let extension = "EXTENSION";
	try {
		// An upgrade may have moved the package. Setting up again finds it, and rewrites this file.
		if (!existsSync(extension)) extension = JSON.parse((await pi.exec("subagent", ["setup", "--json"])).stdout).extension;
	} catch {
		const text = `subagent is missing. Install it and run \`subagent setup\`, or delete ${import.meta.dirname}`;
		pi.on("session_start", (event, ctx) => void (event.reason === "startup" && ctx.ui.notify(text, "warning")));
		return;
	}
	(await import(extension)).default(pi);
}
