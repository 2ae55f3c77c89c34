/** Prints the folders of the packages that `pi install` has added, and ends Pi. */
import { writeSync } from "node:fs";
import { DefaultPackageManager, getAgentDir, SettingsManager } from "@earendil-works/pi-coding-agent";

export default function printPackages(): void {
	const [cwd, agentDir] = [process.cwd(), getAgentDir()];
	const manager = new DefaultPackageManager({ cwd, agentDir, settingsManager: SettingsManager.create(cwd, agentDir) });
	const folders = manager.listConfiguredPackages().flatMap((each) => each.installedPath ?? []);
	writeSync(1, `subagent-found:${JSON.stringify(folders)}`);
	process.exit(0);
}
