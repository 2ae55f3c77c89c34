/** Prints the extensions that Pi would load, and ends Pi before it loads any. */
import { writeSync } from "node:fs";
import { DefaultPackageManager, getAgentDir, type ResolvedPaths, SettingsManager } from "@earendil-works/pi-coding-agent";
import { decidedTrust } from "./trust.ts";

export default async function list(): Promise<void> {
	const { sources, discover, mcp } = JSON.parse(process.env.SUBAGENT_LISTING!);
	const [cwd, agentDir] = [process.cwd(), getAgentDir()];
	const settingsManager = SettingsManager.create(cwd, agentDir, { projectTrusted: decidedTrust(cwd) ?? false });
	const builtinExtensions = ["llama.cpp", "codemode", "tool-search", ...(mcp ? ["mcp"] : [])];
	const packages = new DefaultPackageManager({ cwd, agentDir, settingsManager, builtinExtensions });
	const paths = ({ extensions }: ResolvedPaths) => extensions.filter((each) => each.enabled).map((each) => each.path);

	const listing: Record<string, string[]> = {};
	for (const source of sources) listing[source] = paths(await packages.resolveExtensionSources([source], { temporary: true }));
	if (discover) listing[""] = paths(await packages.resolve());
	writeSync(1, `subagent-extensions:${JSON.stringify(listing)}`);
	process.exit(0);
}
