/** Runs in the sandbox, and carries out the calls of Pi's own tools there: one JSON object a line, each way. */
import { execFile } from "node:child_process";
import { pathToFileURL } from "node:url";

const pi = await import(pathToFileURL(`${process.argv[2]}/dist/bundle/index.js`).href);
const [cwd, running] = [process.cwd(), new Map()];
const send = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);

function git(input, signal) {
	return new Promise((resolve) =>
		execFile("git", input, { signal, maxBuffer: 1 << 26 }, (error, stdout, stderr) => resolve({ code: error ? 1 : 0, stdout, stderr })),
	);
}

async function serve({ id, tool, input, options, model, env }) {
	if (!tool) return running.get(id)?.abort();
	const stop = new AbortController();
	running.set(id, stop);
	for (const name of Object.keys(process.env)) delete process.env[name];
	Object.assign(process.env, env, { PI_OFFLINE: "1" });
	try {
		const execute = () => pi[`create${tool}ToolDefinition`](cwd, options).execute(String(id), input, stop.signal, (update) => send({ id, update }), { cwd, model });
		send({ id, result: await (tool === "git" ? git(input, stop.signal) : execute()) });
	} catch (error) {
		send({ id, error: String(error?.message ?? error) });
	}
	running.delete(id);
}

send({});
let unread = "";
for await (const data of process.stdin.setEncoding("utf8")) {
	const lines = (unread + data).split("\n");
	unread = lines.pop();
	for (const line of lines) void serve(JSON.parse(line));
}
process.exit();
