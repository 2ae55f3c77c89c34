import { getAgentDir, ProjectTrustStore, SettingsManager } from "@earendil-works/pi-coding-agent";

/** Whether the user trusts the project, or null where Pi would ask. A worktree stands for the folder it came from. */
export function decidedTrust(cwd: string): boolean | null {
	const folder = process.env.SUBAGENT_ORIGIN ?? cwd;
	const fallback = SettingsManager.create(folder, getAgentDir(), { projectTrusted: false }).getDefaultProjectTrust() ?? "ask";
	return new ProjectTrustStore(getAgentDir()).get(folder) ?? (fallback === "ask" ? null : fallback === "always");
}
