/** Which file a call of one of Pi's tools would open. Pi's own code says so, by being run on files that are all absent. */
import * as own from "@earendil-works/pi-coding-agent";
import type { Fields } from "./link.ts";

const TOOLS = { read: "Read", edit: "Edit", write: "Write", grep: "Grep", find: "Find", ls: "Ls" } as const;

/** In the order in which it tries them. */
export async function pathsOf(tool: string, input: Fields, cwd: string): Promise<string[]> {
	const tried: string[] = [];
	const absent = async (path: string) => {
		tried.push(path);
		throw Object.assign(new Error("absent"), { code: "ENOENT" });
	};
	const operations: any = {
		...Object.fromEntries(["access", "isDirectory", "stat", "readdir", "readFile", "writeFile"].map((name) => [name, absent])),
		exists: async (path: string) => !tried.push(path),
		mkdir: async () => {},
		glob: async () => [],
	};
	const definition: own.ToolDefinition<any, any> = own[`create${TOOLS[tool as keyof typeof TOOLS]}ToolDefinition`](cwd, { operations });
	await definition.execute("paths", input, undefined, undefined, { cwd } as any).catch(() => {});
	return tried;
}
