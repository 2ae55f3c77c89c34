/** The box above the editor. */
import type { ExtensionContext, Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { type TUI, truncateToWidth, visibleWidth } from "@earendil-works/pi-tui";
import type { Call } from "./approval.ts";
import { fit, inert } from "./text.ts";

export interface Run {
	handle: string;
	name: string | null;
	/** Its name, or else the start of its task. */
	label: string;
	/** The lower, the more it deserves a row. */
	rank: number;
	in_box: boolean;
	state: string;
	/** Its state and activity, in the words of `top`. */
	shown_state: string;
	doing: string;
	error: string | null;
	landing: string | null;
	turn_seconds: number;
	usage: { cost: number };
	request: { id: string } | null;
	call?: Call;
	seenAt: number;
}

const MOST_ROWS = 6;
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
const KEY = "Alt+A opens";

function elapsed(run: Run): string {
	const seconds = Math.floor(run.turn_seconds + (run.state === "busy" ? (performance.now() - run.seenAt) / 1000 : 0));
	const two = (value: number) => String(Math.floor(value)).padStart(2, "0");
	if (seconds >= 3600) return `${Math.floor(seconds / 3600)}h${two((seconds % 3600) / 60)}m`;
	return seconds >= 60 ? `${Math.floor(seconds / 60)}m${two(seconds % 60)}s` : `${seconds}s`;
}

/** A line of exactly `width` columns for each run. Where room is short the activity goes first, then the name. */
function rows(runs: Run[], width: number, theme: Theme): string[] {
	const cells = runs.map((run) => {
		const cost = run.usage.cost && run.usage.cost < 0.005 ? "<$0.01" : `$${run.usage.cost.toFixed(2)}`;
		return [inert(run.label), run.handle, run.shown_state, elapsed(run), inert(run.doing), cost];
	});
	const widths = cells[0].map((_, column) => Math.max(...cells.map((row) => visibleWidth(row[column]))));
	const room = width - (widths[1] + widths[2] + widths[3] + widths[5] + 6);
	widths[0] = Math.max(0, Math.min(widths[0], Math.max(24, room - 50), room - 2));
	widths[4] = Math.max(0, room - (widths[0] && widths[0] + 2) - 2);
	return cells.map((row, index) => {
		const colours: ThemeColor[] = ["text", "dim", STATES[runs[index].state], "muted", "muted", "muted"];
		const { state, error, landing } = runs[index];
		if (state === "idle" && (error || landing === "left out")) colours[2] = colours[4] = "error";
		const shown = row.flatMap((cell, column) => (widths[column] ? [theme.fg(colours[column], fit(cell, widths[column]))] : []));
		return fit(shown.join("  "), width);
	});
}

/** Lines of `width - 4` columns, framed. */
function frame(lines: string[], width: number, theme: Theme): string[] {
	const edge = (text: string) => theme.fg("borderMuted", text);
	const rule = (length: number) => "─".repeat(Math.max(0, length));
	return [
		`${edge("╭─ ")}${theme.bold("Subagents")}${edge(` ${rule(width - 14)}╮`)}`,
		...lines.map((line) => `${edge("│")} ${fit(line, width - 4)} ${edge("│")}`),
		`${edge(`╰${rule(width - KEY.length - 5)} `)}${theme.fg("dim", KEY)}${edge(" ─╯")}`,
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
		const states = this.listed().map((run) => run.state);
		this.show(this.ctx.mode === "tui" && states.length > 0);
		this.tick(this.shown && states.includes("busy"));
		this.tui?.requestRender();
	}

	/** Keys go to Pi's editor, and not to a picker or another extension's dialog. */
	get hasEditorFocus(): boolean {
		const tui = this.tui as { focusedComponent?: object; getFocusedComponent?(): object } | undefined;
		const focused = tui?.getFocusedComponent?.() ?? tui?.focusedComponent;
		return !focused || ("getText" in focused && "addToHistory" in focused);
	}

	close(): void {
		this.show(false);
		this.tick(false);
	}

	private listed(): Run[] {
		return [...this.runs.values()].filter((run) => run.in_box);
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
		const runs = this.listed();
		if (!runs.length) return [];
		const ranked = runs.toReversed().sort((a, b) => a.rank - b.rank);
		const hidden = ranked.slice(MOST_ROWS);
		const lines = rows(ranked.slice(0, MOST_ROWS), width - 4, theme);
		const counts = Map.groupBy(hidden, (run) => run.shown_state);
		const summary = [...counts].map(([state, group]) => `${group.length} ${state}`).join(", ");
		if (hidden.length) lines.push(theme.fg("dim", `+${hidden.length} more (${summary})`));
		return frame(lines, width, theme);
	}
}
