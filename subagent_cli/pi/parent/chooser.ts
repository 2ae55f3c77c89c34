/** `/subagent`: the list of runs, and what a person can do from it. */
import { spawn } from "node:child_process";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type KeyId, matchesKey, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { frame, inert, type Run, rows } from "./box.ts";
import type { Fields } from "./watcher.ts";

const ACTIONS = { enter: "attach", a: "answer", s: "stop", r: "resume" } as const;
const LIST_ROWS = 12;
/** Under the parent's own session, a stop would count as its model's doing, and the model would not be told. */
const PERSON = "(person)";

type Choice = { action: (typeof ACTIONS)[keyof typeof ACTIONS]; handle: string };

export async function choose(
	pi: ExtensionAPI,
	ctx: ExtensionContext,
	runs: Map<string, Run>,
	read: (handle: string) => Promise<Fields>,
): Promise<void> {
	if (!runs.size) return ctx.ui.notify("This session has no subagents.", "info");
	let choice = await pick(ctx, runs);
	while (choice?.action === "answer") {
		const { turn, error } = await read(choice.handle);
		const title = turn ? `${choice.handle}, turn ${turn.turn}: ${turn.outcome}` : choice.handle;
		await page(ctx, title, turn ? [turn.error, turn.text].filter(Boolean).join("\n\n") : (error ?? "No answer yet."));
		choice = await pick(ctx, runs, choice.handle);
	}
	if (!choice) return;
	const { action, handle } = choice;
	const { code, stdout, stderr } = await (action === "attach" ? attach(ctx, handle) : pi.exec("subagent", [action, handle, "--session", PERSON]));
	if (code) ctx.ui.notify(inert(stderr.trim()) || `subagent ${action} failed`, "error");
	else if (stdout) ctx.ui.notify(stdout.trim(), "info");
}

/** How far a key moves in a list. */
function step(data: string, page: number): number {
	const moves = { up: -1, k: -1, down: 1, j: 1, pageUp: -page, pageDown: page, space: page };
	return Object.entries(moves).find(([key]) => matchesKey(data, key as KeyId))?.[1] ?? 0;
}

function closes(data: string): boolean {
	return (["escape", "q", "ctrl+c"] as const).some((key) => matchesKey(data, key));
}

function pick(ctx: ExtensionContext, runs: Map<string, Run>, selected?: string): Promise<Choice | undefined> {
	const position = () => Math.max(0, [...runs.keys()].indexOf(selected ?? ""));
	return ctx.ui.custom<Choice | undefined>((tui, theme, _keys, done) => ({
		invalidate() {},
		render(width) {
			const first = Math.max(0, position() - LIST_ROWS + 1);
			const shown = [...runs.values()].slice(first, first + LIST_ROWS);
			const lines = (shown.length ? rows(shown, width - 6, theme) : []).map(
				(line, index) => `${first + index === position() ? theme.fg("accent", "→") : " "} ${line}`,
			);
			const help = theme.fg("dim", "enter attach · a answer · s stop · r resume · esc close");
			return frame(`Choose a subagent (${position() + 1}/${runs.size})`, [...lines, help], width, theme);
		},
		handleInput(data) {
			const handles = [...runs.keys()];
			selected = handles[Math.max(0, Math.min(handles.length - 1, position() + step(data, LIST_ROWS)))];
			const action = Object.entries(ACTIONS).find(([key]) => matchesKey(data, key as KeyId))?.[1];
			if (closes(data) || !selected) done(undefined);
			else if (action) done({ action, handle: selected });
			tui.requestRender();
		},
	}));
}

function page(ctx: ExtensionContext, title: string, text: string): Promise<void> {
	let top = 0;
	let wrapped = { width: 0, lines: [] as string[] };
	return ctx.ui.custom<void>((tui, theme, _keys, done) => {
		const height = () => Math.max(3, tui.terminal.rows - 16);
		return {
			invalidate() {},
			render(width) {
				if (wrapped.width !== width) {
					wrapped = { width, lines: text.split("\n").flatMap((line) => wrapTextWithAnsi(inert(line), Math.max(1, width - 4))) };
				}
				top = Math.max(0, Math.min(top, wrapped.lines.length - height()));
				const help = theme.fg("dim", `line ${top + 1} of ${wrapped.lines.length} · ↑↓ space scroll · esc back`);
				return frame(title, [...wrapped.lines.slice(top, top + height()), help], width, theme);
			},
			handleInput(data) {
				if (closes(data)) done();
				top += step(data, height());
				tui.requestRender();
			},
		};
	});
}

/** Lend the terminal to `subagent attach`. Pi keeps running meanwhile, and draws itself anew afterwards. */
function attach(ctx: ExtensionContext, handle: string): Promise<{ code: number | null; stdout?: string; stderr: string }> {
	return ctx.ui.custom((tui, _theme, _keys, done) => {
		tui.stop();
		let stderr = "";
		const visit = spawn("subagent", ["attach", handle], { stdio: ["inherit", "inherit", "pipe"] });
		visit.stderr.on("data", (data) => (stderr += data));
		visit.on("error", (error) => (stderr = error.message));
		visit.on("close", (code) => {
			tui.start();
			tui.requestRender(true);
			done({ code, stderr });
		});
		return { render: () => [], invalidate() {} };
	});
}
