/** A tool that reads a repository's changes and history. The model gives no options, so it can run and write nothing. */
import { type ExtensionAPI, truncateHead } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import type { Git } from "./sandbox.ts";

const SETTINGS = ["core.fsmonitor=false", "log.showSignature=false", "core.hooksPath=/dev/null", "hook.post-index-change.enabled=false"];
const QUIET = ["--no-pager", "--no-optional-locks", ...SETTINGS.flatMap((setting) => ["-c", setting])];
const PLAIN = ["--no-color", "--no-ext-diff", "--no-textconv"];

/** With `builtOn`, the work since that commit counts as not yet committed, since it is what there is to review. */
export function registerGitRead(pi: ExtensionAPI, builtOn?: string | null, confined?: Git): void {
	pi.registerTool({
		name: "git_read",
		label: "git",
		description: "Read git's status, a diff, the log or a commit. `diff` without revisions is all uncommitted changes.",
		promptSnippet: "Read git status, diffs and history",
		parameters: Type.Object({
			command: Type.Unsafe<string>({ type: "string", enum: ["status", "diff", "log", "show"] }),
			revisions: Type.Optional(Type.Array(Type.String(), { description: "Such as HEAD~2, main...HEAD or HEAD:path" })),
			paths: Type.Optional(Type.Array(Type.String())),
			stat: Type.Optional(Type.Boolean({ description: "Changed files only" })),
			staged: Type.Optional(Type.Boolean({ description: "For diff: staged changes only" })),
			limit: Type.Optional(Type.Integer({ description: "For log: how many commits; 30 by default" })),
		}),
		async execute(_id, { command, revisions = [], paths = [], stat, staged, limit = 30 }, signal, _onUpdate, { cwd }) {
			if (revisions.some((revision) => revision.startsWith("-"))) throw new Error("A revision cannot start with a dash.");
			const options = [...PLAIN, ...(stat ? ["--stat"] : [])];
			const words = new Map([
				["status", ["--short", "--branch"]],
				["diff", [...options, ...(staged ? ["--cached"] : []), ...(revisions.length ? revisions : [builtOn ?? "HEAD"])]],
				["log", [...options, `--max-count=${limit}`, ...revisions]],
				["show", [...options, ...revisions]],
			]).get(command);
			if (!words) throw new Error("The command is status, diff, log or show.");
			const git = (words: string[]) => confined?.([...QUIET, ...words], signal) ?? pi.exec("git", [...QUIET, ...words], { cwd, signal });
			const { code, stdout, stderr } = await git([command, ...words, "--", ...paths]);
			if (code) throw new Error(stderr.trim() || "git failed");
			const summary = ["diff", ...PLAIN, "--name-status", builtOn!, "HEAD", "--", ...paths];
			const earlier = builtOn && command === "status" ? (await git(summary)).stdout : "";
			const { content, truncated } = truncateHead(stdout + (earlier && `The work that you build on:\n${earlier}`));
			const text = truncated ? `${content}\n[Cut short. Ask for stat, then for fewer paths.]` : content || "(nothing)";
			return { content: [{ type: "text", text }], details: undefined };
		},
	});
}
