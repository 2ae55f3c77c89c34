/** Keeps an open goal before the model, where no compaction reaches, and gives it a tool. */
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import type { Link } from "./link.ts";

const TOOL = "subagent_goal";

export class Goal {
	private text: string | null = null;
	/** Pi builds the system prompt only as it starts to work, so a later goal goes among the messages. */
	private inPrompt: string | null = null;
	private setAt = 0;
	/** The model has closed it. Taking it away before Pi settles would only spoil the provider's prompt cache. */
	private closed = false;

	constructor(
		private readonly pi: ExtensionAPI,
		worker: Link,
	) {
		pi.on("context", ({ messages }) => {
			if (!this.text || this.text === this.inPrompt) return undefined;
			// It keeps its place, before the first reply that saw it, so that each request begins as the last did.
			const timestamp = (this.setAt ||= Date.now());
			const place = messages.findIndex((each) => each.role === "assistant" && each.timestamp >= timestamp);
			const news = { role: "custom" as const, customType: TOOL, content: `You have a new goal: ${this.words()}`, display: false, timestamp };
			return { messages: messages.toSpliced(place < 0 ? messages.length : place, 0, news) };
		});
		pi.on("agent_settled", () => void (this.closed && this.change(null)));
		pi.registerTool({
			name: TOOL,
			label: "goal",
			description: "Close your standing goal: it is met and you have checked that, or it cannot be met.",
			parameters: Type.Object({
				done: Type.Boolean({ description: "true if it is met, false if it cannot be" }),
				note: Type.String({ description: "The evidence, or what stands in the way" }),
			}),
			execute: async (_id, closing) => {
				// The worker's word that it is gone comes right behind this answer.
				const answer = await worker.ask("goal", closing, (answer) => (this.closed = closing.done && answer?.recorded));
				if (!answer?.recorded) throw new Error("That goal is no longer open.");
				return { content: [{ type: "text", text: "Recorded. Now give your final reply." }], details: undefined };
			},
		});
	}

	/** null ends it. */
	set(text: string | null): void {
		if (text || !this.closed) this.change(text);
	}

	private change(text: string | null): void {
		[this.text, this.setAt, this.closed] = [text, 0, false];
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
