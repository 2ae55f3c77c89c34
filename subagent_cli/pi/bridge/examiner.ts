/** Prints what the bridge needs of this Pi and does not find, and ends Pi. */
import { writeSync } from "node:fs";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { adoptShells, guardLogin, keepTyped, lacking, Person, reportLostSettings } from "./internals.ts";
import type { Link } from "./link.ts";

export default function examine(pi: ExtensionAPI): void {
	const [folder, worker] = [process.cwd(), { tell: () => {} } as unknown as Link];
	reportLostSettings(worker);
	guardLogin(pi, folder);
	adoptShells(folder, () => ({}));
	keepTyped(pi, worker, new Person(pi));
	pi.on("resources_discover", () => {
		writeSync(1, `subagent-found:${JSON.stringify([...lacking])}`);
		process.exit(0);
	});
}
