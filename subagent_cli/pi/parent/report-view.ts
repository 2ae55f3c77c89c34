/** How children's reports look in the parent's conversation. */
import { getMarkdownTheme, keyHint, type MessageRenderer, type Theme } from "@earendil-works/pi-coding-agent";
import { Box, type Component, Container, Markdown, Text } from "@earendil-works/pi-tui";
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
	// Pi would hide an HTML comment from the person, though the model reads it.
	const markdown = new Markdown(text.replaceAll("<!--", "<\u200b!--"), 0, 0, getMarkdownTheme());
	return {
		invalidate: () => markdown.invalidate(),
		render(width) {
			const rows = markdown.render(Math.max(1, width - 2));
			const hidden = expanded || rows.length <= PREVIEW_ROWS + 1 ? 0 : rows.length - PREVIEW_ROWS;
			const shown = rows.slice(0, rows.length - hidden).map((row) => `${theme.fg("dim", "│")} ${row}`);
			const more = `${theme.fg("dim", `… ${hidden} more lines;`)} ${keyHint("app.tools.expand", "shows all")}`;
			return hidden ? [...shown, fit(more, width)] : shown;
		},
	};
}
