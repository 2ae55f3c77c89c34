/** Keeps an open goal before the model, where no compaction reaches, and gives it a tool. */
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import type { Link } from "./link.ts";

const TOOL = "subagent_goal";

export class Goal {
	private text: string | null = null;
	/** Pi builds the system prompt only as it starts to work, so a later goal goes at the end of each request. */
	private inPrompt: string | null = null;

	constructor(
		private readonly pi: ExtensionAPI,
		worker: Link,
	) {
		pi.on("context", ({ messages }) => {
			if (!this.text || this.text === this.inPrompt) return undefined;
			const content = `You have a new goal: ${this.words()}`;
			return { messages: [...messages, { role: "custom", customType: TOOL, content, display: false, timestamp: Date.now() }] };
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
	}

	/** null ends it. */
	set(text: string | null): void {
		this.text = text;
		this.pi.setActiveTools([...this.pi.getActiveTools().filter((name) => name !== TOOL), ...(text ? [TOOL] : [])]);
	}

	addTo(sections: Record<string, string>): void {
		this.inPrompt = this.text;
		if (this.text) sections.goal = this.words();
	}

	private words(): string {
		return `${this.text}\n\nThis goal stands until you close it with \`${TOOL}\`. Do that before your final reply.`;
	}
}
