// An editor made of the Agent Client Protocol's own client. It opens a session in its directory and sends one prompt.
//
//   node editor.mjs AGENTS_DIR LOG KIND PROMPT COMMAND...
//
// It answers guard with the first option of KIND, and allows whatever the agent itself asks. Like a real editor it
// offers to read, write and run for the agent, but it only notes such a request. LOG gets one line for each request.
// With EDITOR_STARTS_IN, the command starts in that directory instead.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Readable, Writable } from "node:stream";

const [agents, log, kind, prompt, program, ...args] = process.argv.slice(2);
const acp = await import(createRequire(`${agents}/`).resolve("@agentclientprotocol/sdk"));

function note(method, params) {
  appendFileSync(log, JSON.stringify({ method, params }) + "\n");
}

function choose({ params }) {
  note("session/request_permission", params);
  const wanted = params.toolCall.title?.startsWith("🛡 guard:") ? kind : "allow_once";
  const { optionId } = params.options.find((option) => option.kind === wanted);
  return { outcome: { outcome: "selected", optionId } };
}

let client = acp
  .client({ name: "editor" })
  .onRequest("session/request_permission", choose)
  .onNotification("session/update", ({ params }) => note("session/update", params));
for (const method of ["fs/read_text_file", "fs/write_text_file", "terminal/create"]) {
  client = client.onRequest(method, ({ params }) => {
    note(method, params);
    throw acp.RequestError.internalError();
  });
}

const agent = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"], cwd: process.env.EDITOR_STARTS_IN });
const ended = once(agent, "exit");
const stream = acp.ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout));
await client.connectWith(stream, async (connection) => {
  const clientCapabilities = { fs: { readTextFile: true, writeTextFile: true }, terminal: true, auth: { terminal: true } };
  await connection.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities });
  const { sessionId } = await connection.request("session/new", { cwd: process.cwd(), mcpServers: [] });
  await connection.request("session/prompt", { sessionId, prompt: [{ type: "text", text: prompt }] });
});
agent.stdin.end();
// Not every agent exits at the end of its input.
setTimeout(() => agent.kill(), 10_000).unref();
await ended;
