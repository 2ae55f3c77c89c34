/** One call that waits for approval, with its choices always in view. Its content is from `pi/call_view.py`. */
import type { Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { Input, type KeyId, matchesKey, type TUI } from "@earendil-works/pi-tui";
import { fit } from "./text.ts";

/** A line's kind, its margin and its text, in which Python has spelt out whatever is invisible. */
export type Line = [keyof typeof COLOURS, string, string];
export type Call = { tool: string; lines: Line[]; continuation: string; choices: string[]; reason_hint: string; unread_hint: string };
export type Decision = { allow: boolean; remember: boolean; reason?: string };

const [SESSION, DENY] = [1, 2];
const COLOURS = { heading: "dim", text: "text", added: "toolDiffAdded", removed: "toolDiffRemoved" } satisfies Record<string, ThemeColor>;
const OTHER_ROWS = 7;

export class ApprovalView {
	private choice = 0;
	private top = 0;
	/** Its end has been in view, so it may be allowed. */
	private isRead = false;
	private readonly reason = new Input();
	private drawn = { width: 0, rows: [] as string[] };
	focused = false;

	constructor(
		private readonly tui: TUI,
		private readonly theme: Theme,
		private readonly title: string,
		private readonly call: Call,
		/** It has taken the place of another call, so an Enter that comes first may have been meant for that. */
		private isSudden: boolean,
		private readonly done: (decision: Decision) => void,
	) {}

	get takesText(): boolean {
		return this.choice === DENY;
	}

	invalidate(): void {
		this.drawn.width = 0;
	}

	render(width: number): string[] {
		const { theme } = this;
		if (this.drawn.width !== width) this.drawn = { width, rows: callRows(this.call, width, theme) };
		const all = this.drawn.rows;
		this.top = Math.max(0, Math.min(this.top, all.length - this.height));
		const rows = all.slice(this.top, this.top + this.height);
		this.isRead ||= this.top + rows.length === all.length;
		const place = rows.length < all.length ? ` lines ${this.top + 1}–${this.top + rows.length} of ${all.length} ` : "";
		const rule = (words: string) => theme.fg("warning", `──${words}${"─".repeat(Math.max(0, width - 2 - words.length))}`);
		const keys = `↑↓ choose · Enter confirm${place && " · PgUp PgDn scroll"} · Esc deny · typing puts it off`;
		return [
			rule(this.isSudden ? " A new call: the last one was decided elsewhere, or timed out " : ""),
			` ${theme.bold(this.title)}`,
			...rows,
			rule(this.isRead ? place : `${place}· ${this.call.unread_hint} `),
			...this.call.choices.map((words, index) => this.choiceRow(words, index, width)),
			theme.fg("dim", ` ${keys}`),
		].map((row) => fit(row, width));
	}

	handleInput(data: string): void {
		const is = (...keys: KeyId[]) => keys.some((key) => matchesKey(data, key));
		const page = Math.max(1, this.height - 1);
		if (is("escape", "ctrl+c") || (is("enter") && this.choice === DENY)) {
			this.done({ allow: false, remember: false, reason: this.reason.getValue().trim() || undefined });
		} else if (is("enter")) {
			if (this.isRead && !this.isSudden) this.done({ allow: true, remember: this.choice === SESSION });
		} else if (is("up", "down", "tab")) this.choice = (this.choice + (is("up") ? DENY : 1)) % (DENY + 1);
		else if (is("pageUp", "pageDown")) this.top += is("pageUp") ? -page : page;
		else if (this.takesText) this.reason.handleInput(data.replace(/[\r\n]+/g, " "));
		else if (is("left", "right", "space")) this.top += is("left") ? -page : page;
		else if (is("home", "end")) this.top = is("home") ? 0 : this.drawn.rows.length;
		this.isSudden = false;
		this.tui.requestRender();
	}

	handleMouse({ wheelDelta }: { wheelDelta?: number }): { handled: boolean } {
		this.top += wheelDelta ?? 0;
		this.tui.requestRender();
		return { handled: true };
	}

	private get height(): number {
		return Math.max(1, this.tui.terminal.rows - OTHER_ROWS);
	}

	private choiceRow(words: string, index: number, width: number): string {
		const colour = index !== DENY && !this.isRead ? "dim" : index === this.choice ? "accent" : "text";
		const row = this.theme.fg(colour, ` ${index === this.choice ? "→" : " "} ${words}`);
		if (index !== DENY) return row;
		this.reason.focused = this.focused && this.takesText;
		if (this.reason.getValue()) return `${row} ${this.reason.render(Math.max(3, width - 8))[0]}`;
		return `${row} ${this.theme.fg("dim", this.call.reason_hint)}`;
	}
}

function callRows({ lines, continuation }: Call, width: number, theme: Theme): string[] {
	return lines.flatMap(([kind, margin, text]) =>
		chopped(text, width - continuation.length - 1).map(
			(row, index) => theme.fg(kind === "text" ? "dim" : COLOURS[kind], ` ${index ? continuation : margin}`) + theme.fg(COLOURS[kind], row),
		),
	);
}

/** Terminals disagree on how wide joined characters are, so each counts for the most that it could take. */
function chopped(text: string, width: number): string[] {
	const rows = [""];
	let used = 0;
	for (const character of text) {
		const size = character < "\u1100" ? 1 : 2;
		if (used && used + size > width) {
			rows.push("");
			used = 0;
		}
		rows[rows.length - 1] += character;
		used += size;
	}
	return rows;
}
