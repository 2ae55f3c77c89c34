/** Lets the model put a question to whoever gave it the task. The answer comes as an ordinary message. */
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import type { Link } from "./link.ts";

export function registerAsk(pi: ExtensionAPI, worker: Link): void {
	pi.registerTool({
		name: "subagent_ask",
		label: "ask",
		description: "Ask whoever gave you the task for a decision or a fact that you cannot go on without. The answer may take hours.",
		parameters: Type.Object({ question: Type.String({ description: "Complete in itself, with the choices that you see" }) }),
		execute: async (_id, { question }) => {
			const answer = await worker.ask("asks", { text: question });
			if (!answer || answer.refusal) throw new Error(answer?.refusal ?? "subagent is no longer running.");
			return { content: [{ type: "text", text: "Asked. The next message is the answer." }], details: undefined, terminate: true };
		},
	});
}
