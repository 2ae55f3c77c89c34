/** What Pi does at its start for a person who is looking. A Pi that lacks one of these methods just does it all. */
import { InteractiveMode } from "@earendil-works/pi-coding-agent";
import { wrapIfThere } from "./internals.ts";

/** By then the first request has left, as a rule. */
const FIRST_FRAME_MS = 300;

export function spareUnseen(): void {
	const screen = InteractiveMode?.prototype;
	// Each starts programs, to give advice that the person gets from their own Pi.
	wrapIfThere(screen, "checkTmuxKeyboardSetup", async () => undefined);
	wrapIfThere(screen, "checkForPackageUpdates", async () => []);
	// Each would mark release notes as seen, and the person's own Pi would then never show them.
	wrapIfThere(screen, "getChangelogForDisplay", () => undefined);
	wrapIfThere(screen, "getExtensionChangelogUpdates", () => []);
	wrapIfThere(screen, "init", async (init, _values, { renderer }) => {
		if (renderer?.doRender) drawLater(renderer);
		const soon = globalThis.setImmediate;
		// Pi has the grammars of the common languages by now, and ends its start by importing those of all others.
		const unlessImport = (task: () => void, ...values: []) => (String(task).includes("import(") ? onVisit(task) : soon(task, ...values));
		globalThis.setImmediate = Object.setPrototypeOf(unlessImport, soon);
		try {
			await init();
		} finally {
			globalThis.setImmediate = soon;
		}
	});
}

function drawLater(renderer: { doRender?: () => void; requestRender: () => void }): void {
	renderer.doRender = () => {};
	setTimeout(() => {
		delete renderer.doRender;
		renderer.requestRender();
	}, FIRST_FRAME_MS);
}

/** A visitor's terminal resizes the pane. If it has the very same size, their first key tells. */
function onVisit(task: () => void): void {
	const visit = () => {
		process.stdout.off("resize", visit);
		process.stdin.off("data", visit);
		task();
	};
	process.stdout.on("resize", visit);
	process.stdin.on("data", visit);
}
