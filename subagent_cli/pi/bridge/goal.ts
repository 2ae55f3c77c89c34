/** Keeps an open goal in the system prompt of every request, where no compaction reaches, and gives it a tool. */
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import type { Link } from "./link.ts";

const TOOL = "subagent_goal";

/** Returns the function that sets the goal, or with null, ends it. */
export function goalKeeper(pi: ExtensionAPI, worker: Link): (goal: string | null) => void {
	let goal: string | null = null;
	pi.on("context_with_system", ({ messages: [head, ...rest] }) => {
		if (!goal || head?.role !== "system") return undefined;
		const section = `<goal>\n${goal}\n</goal>\nThis goal stands until you close it with \`${TOOL}\`. Do that before your final reply.`;
		return { messages: [{ ...head, sections: { ...head.sections, goal: section } }, ...rest] };
	});
	pi.registerTool({
		name: TOOL,
		label: "goal",
		description: "Close your standing goal: it is met and you have checked that, or it cannot be met.",
		parameters: Type.Object({
			done: Type.Boolean({ description: "true if it is met, false if it cannot be" }),
			note: Type.String({ description: "The evidence, or what stands in the way" }),
		}),
		async execute(_id, closing) {
			if (!(await worker.ask("goal", closing))?.recorded) throw new Error("That goal is no longer open.");
			return { content: [{ type: "text", text: "Recorded. Now give your final reply." }], details: undefined };
		},
	});
	return (text) => {
		goal = text;
		pi.setActiveTools([...pi.getActiveTools().filter((name) => name !== TOOL), ...(goal ? [TOOL] : [])]);
	};
}
