import { getAgentDir, ProjectTrustStore, SettingsManager } from "@earendil-works/pi-coding-agent";

/** Throws where Pi would go on with empty settings. */
export function settingsOf(cwd: string, projectTrusted: boolean): SettingsManager {
	const settings = SettingsManager.create(cwd, getAgentDir(), { projectTrusted });
	for (const { error } of settings.drainErrors()) throw error;
	return settings;
}

/** Whether the user trusts the project, or null where Pi would ask. A worktree stands for the folder it came from. */
export function decidedTrust(cwd: string): boolean | null {
	const folder = process.env.SUBAGENT_ORIGIN ?? cwd;
	const fallback = settingsOf(folder, false).getDefaultProjectTrust() ?? "ask";
	return new ProjectTrustStore(getAgentDir()).get(folder) ?? (fallback === "ask" ? null : fallback === "always");
}
