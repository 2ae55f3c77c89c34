/** Prints the extensions that Pi would load, and ends Pi before it loads any. */
import { writeSync } from "node:fs";
import { DefaultPackageManager, getAgentDir, type ResolvedPaths, type SettingsManager } from "@earendil-works/pi-coding-agent";
import { decidedTrust, settingsOf } from "./trust.ts";

const LOCK_PATIENCE_MS = 15_000;

export default async function list(): Promise<void> {
	const { sources, discover, mcp } = JSON.parse(process.env.SUBAGENT_LISTING!);
	const [cwd, agentDir] = [process.cwd(), getAgentDir()];
	const settingsManager = readSettings(cwd);
	const builtinExtensions = ["llama.cpp", "codemode", "tool-search", ...(mcp ? ["mcp"] : [])];
	const packages = new DefaultPackageManager({ cwd, agentDir, settingsManager, builtinExtensions });
	const paths = ({ extensions }: ResolvedPaths) => extensions.filter((each) => each.enabled).map((each) => each.path);

	const listing: Record<string, string[]> = {};
	for (const source of sources) listing[source] = paths(await packages.resolveExtensionSources([source], { temporary: true }));
	if (discover) listing[""] = paths(await packages.resolve());
	writeSync(1, `subagent-extensions:${JSON.stringify(listing)}`);
	process.exit(0);
}

/** Another Pi may have their lock. Each try waits a little for it. */
function readSettings(cwd: string): SettingsManager {
	for (const deadline = performance.now() + LOCK_PATIENCE_MS; ; ) {
		try {
			return settingsOf(cwd, decidedTrust(cwd) ?? false);
		} catch (error: any) {
			if (error.code !== "ELOCKED" || performance.now() > deadline) throw new Error(`cannot read its settings: ${error.message}`);
		}
	}
}
