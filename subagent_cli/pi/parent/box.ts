/** The box above the editor, and the rows that the list of runs shares with it. */
import type { ExtensionContext, Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { type TUI, truncateToWidth, visibleWidth } from "@earendil-works/pi-tui";

export interface Run {
	handle: string;
	name: string | null;
	state: string;
	outcome: string | null;
	activity: string | null;
	error: string | null;
	asleep: boolean;
	turn_seconds: number;
	usage: { cost: number };
	request: { id: string; tool: string; input: Record<string, unknown> } | null;
	seenAt: number;
}

const MOST_ROWS = 6;
/** In the order in which they deserve a row. */
const STATES: Record<string, ThemeColor> = {
	blocked: "warning",
	failed: "error",
	interrupted: "warning",
	busy: "accent",
	starting: "accent",
	queued: "muted",
	idle: "success",
	stopped: "dim",
};
const LIVE = ["queued", "starting", "busy", "blocked", "idle"];

/** A child's text is shown, not obeyed. */
export function inert(text: string): string {
	return text.replace(/[\x00-\x1f\x7f-\x9f\u2028\u2029]/g, " ");
}

function elapsed(run: Run): string {
	const seconds = Math.floor(run.turn_seconds + (run.state === "busy" ? (performance.now() - run.seenAt) / 1000 : 0));
	const two = (value: number) => String(Math.floor(value)).padStart(2, "0");
	if (seconds >= 3600) return `${Math.floor(seconds / 3600)}h${two((seconds % 3600) / 60)}m`;
	return seconds >= 60 ? `${Math.floor(seconds / 60)}m${two(seconds % 60)}s` : `${seconds}s`;
}

function doing(run: Run): string {
	return run.activity ?? run.error ?? (run.state === "idle" ? `${run.outcome ?? ""}${run.asleep ? ", asleep" : ""}` : "");
}

export function fit(text: string, width: number): string {
	return truncateToWidth(text, Math.max(0, width), "…", true);
}

/** A line of exactly `width` columns for each run. Where room is short the activity goes first, then the name. */
export function rows(runs: Run[], width: number, theme: Theme): string[] {
	const cells = runs.map((run) => {
		const cost = `$${run.usage.cost.toFixed(run.usage.cost && run.usage.cost < 0.01 ? 4 : 2)}`;
		return [inert(run.name ?? ""), run.handle, run.state, elapsed(run), inert(doing(run)), cost];
	});
	const widths = cells[0].map((_, column) => Math.max(...cells.map((row) => visibleWidth(row[column]))));
	const room = width - (widths[1] + widths[2] + widths[3] + widths[5] + 6);
	widths[0] = Math.max(0, Math.min(widths[0], Math.max(24, room - 50), room - 2));
	widths[4] = Math.max(0, room - (widths[0] && widths[0] + 2) - 2);
	return cells.map((row, index) => {
		const colours: ThemeColor[] = ["text", "dim", STATES[runs[index].state], "muted", "muted", "muted"];
		const shown = row.flatMap((cell, column) => (widths[column] ? [theme.fg(colours[column], fit(cell, widths[column]))] : []));
		return fit(shown.join("  "), width);
	});
}

/** Lines of `width - 4` columns, framed. */
export function frame(title: string, lines: string[], width: number, theme: Theme): string[] {
	const edge = (text: string) => theme.fg("borderMuted", text);
	const rule = (length: number) => "─".repeat(Math.max(0, length));
	return [
		`${edge("╭─ ")}${theme.bold(title)}${edge(` ${rule(width - visibleWidth(title) - 5)}╮`)}`,
		...lines.map((line) => `${edge("│")} ${fit(line, width - 4)} ${edge("│")}`),
		edge(`╰${rule(width - 2)}╯`),
	].map((line) => truncateToWidth(line, width, ""));
}

export class Box {
	private tui?: TUI;
	private shown = false;
	private clock?: NodeJS.Timeout;

	constructor(
		private readonly ctx: ExtensionContext,
		private readonly runs: Map<string, Run>,
	) {}

	update(): void {
		const states = [...this.runs.values()].map((run) => run.state);
		this.show(this.ctx.mode === "tui" && states.some((state) => LIVE.includes(state)));
		this.tick(this.shown && states.includes("busy"));
		this.tui?.requestRender();
	}

	close(): void {
		this.show(false);
		this.tick(false);
	}

	private show(wanted: boolean): void {
		if (wanted === this.shown) return;
		this.shown = wanted;
		const widget = (tui: TUI, theme: Theme) => {
			this.tui = tui;
			return { render: (width: number) => this.render(width, theme), invalidate() {} };
		};
		this.ctx.ui.setWidget("subagents", wanted ? widget : undefined);
	}

	private tick(wanted: boolean): void {
		if (wanted) this.clock ??= setInterval(() => this.tui?.requestRender(), 1000).unref();
		else this.clock = void clearInterval(this.clock);
	}

	private render(width: number, theme: Theme): string[] {
		const runs = [...this.runs.values()].filter((run) => run.state !== "stopped");
		if (!runs.length) return [];
		const order = Object.keys(STATES);
		const hidden = runs.toSorted((a, b) => order.indexOf(a.state) - order.indexOf(b.state)).slice(MOST_ROWS);
		const lines = rows(runs.filter((run) => !hidden.includes(run)), width - 4, theme);
		const counts = Map.groupBy(hidden, (run) => run.state);
		const summary = [...counts].map(([state, group]) => `${group.length} ${state}`).join(", ");
		if (hidden.length) lines.push(theme.fg("dim", `+${hidden.length} more (${summary}); Alt+A lists all`));
		return frame("Subagents", lines, width, theme);
	}
}
