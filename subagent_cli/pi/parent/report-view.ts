/** How children's reports look in the parent's conversation. */
import { getMarkdownTheme, keyHint, type MessageRenderer, type Theme } from "@earendil-works/pi-coding-agent";
import { Box, type Component, Container, Markdown, Text, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { fit, inert } from "./text.ts";

export const REPORT_TYPE = "subagent-report";
const PREVIEW_ROWS = 10;

/** `whole` is the report with its long answers uncut, which the model does not get. */
export const drawReport: MessageRenderer<{ whole?: string }> = ({ content, details }, { expanded }, theme) => {
	const text = (expanded && details?.whole) || String(content);
	const parts = new Container();
	// Python has made sure that no child's text holds either tag. The first paragraph is for the model alone.
	text.slice(text.indexOf("\n\n") + 2)
		.split(/\n<\/?subagent-output>(?:\n|$)/)
		.forEach((part, index) => {
			const lines = part.replaceAll("\t", "    ").split("\n").map(inert).join("\n");
			if (lines) parts.addChild(index % 2 ? quotation(lines, expanded, theme) : new Text(theme.fg("accent", lines), 0, 0));
		});
	const box = new Box(1, 1, (row) => theme.bg("customMessageBg", row));
	box.addChild(parts);
	return box;
};

/** Every row of a child's own text has a bar before it, so that none can pass for a line of ours. */
function quotation(text: string, expanded: boolean, theme: Theme): Component {
	const options = { preserveOrderedListMarkers: true, preserveBackslashEscapes: true, renderLatex: false };
	const markdown = new Markdown(text, 0, 0, getMarkdownTheme(), undefined, options);
	let drawn = { width: 0, rows: [] as readonly string[] };
	return {
		invalidate() {
			markdown.invalidate();
			drawn.width = 0;
		},
		render(width) {
			if (drawn.width !== width) {
				const room = Math.max(1, width - 2);
				const rendered = markdown.render(room);
				drawn = { width, rows: losesText(text, rendered) ? wrapTextWithAnsi(text, room) : rendered };
			}
			const { rows } = drawn;
			const hidden = expanded || rows.length <= PREVIEW_ROWS + 1 ? 0 : rows.length - PREVIEW_ROWS;
			const shown = rows.slice(0, rows.length - hidden).map((row) => `${theme.fg("dim", "│")} ${row}`);
			const more = `${theme.fg("dim", `… ${hidden} more lines;`)} ${keyHint("app.tools.expand", "shows all")}`;
			return hidden ? [...shown, fit(more, width)] : shown;
		},
	};
}

/** Markdown hides comments and definitions, which the model reads, and takes the marks out of `__init__.py` or a glob. */
function losesText(text: string, rows: readonly string[]): boolean {
	if (/__\w|\/\*|\w\*+\w/.test(text.replace(/```[^]*?```|`[^`]*`/g, ""))) return true;
	const counts = new Map<string, number>();
	const count = (words: string, by: number) => words.match(/[\p{L}\p{N}]/gu)?.forEach((each) => counts.set(each, (counts.get(each) ?? 0) + by));
	count(text, 1);
	count(rows.join("").replace(/\x1b\[[\d;:]*m/g, ""), -1);
	return [...counts.values()].some((missing) => missing > 0);
}
