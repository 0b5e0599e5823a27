import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http2";
import { type AddressInfo, createConnection, createServer as createNetServer } from "node:net";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { CondenseService } from "../src/gen/ctxd/v1/condense_pb.js";
import { SettingsService } from "../src/gen/ctxd/v1/settings_pb.js";
import { Client, DeadlineExceeded } from "../src/node/index.js";
import { endpointOf, history, newDaemon, newFolder } from "./daemons.js";

const { ctx, home } = newDaemon();

/** A client whose `ctxd` is this script. */
function scripted(script: string) {
  return new Client({ home: newFolder(), command: [process.execPath, "-e", script] });
}

/** Waits until Linux lists a keepalive timer on an open connection to this address. */
async function untilProbed(address: string) {
  const port = Number(address.split(":")[1]).toString(16).padStart(4, "0");
  const probed = new RegExp(`:${port} 01 \\S+ 02:`, "i");
  for (let tries = 0; !probed.test(readFileSync("/proc/net/tcp", "utf8")); tries++) {
    assert(tries < 100, "The connection has no keepalive.");
    await sleep(20);
  }
}

test("a command that is one string is the program's whole path", async () => {
  const command = join(home, "no such ctxd");
  await assert.rejects(new Client({ home, command }).status(), { message: /no such ctxd: ENOENT/ });
});

test("a ctxd that is missing, broken, foreign or old is named", async () => {
  const missing = new Client({ home, command: [join(home, "ctxd")] });
  await assert.rejects(missing.status(), { reason: "CTXD_NOT_FOUND", message: /Install ctxd/ });
  const broken = scripted("console.error('ctxd: No room.'); process.exit(1)");
  await assert.rejects(broken.status(), { reason: "START_FAILED", message: /failed: No room\.$/ });
  await assert.rejects(scripted("console.log('Hi')").status(), { message: /another program/ });
  const endpoint = JSON.stringify({ address: `unix:${home}/none`, version: "0.0.9" });
  await assert.rejects(scripted(`console.log('${endpoint}')`).status(), {
    reason: "DAEMON_TOO_OLD",
  });
});

test("a call that the daemon lacks says that it is too old", async () => {
  const newer = { ...SettingsService.method.getSettings, name: "FromTheFuture" };
  const service = ctx.service({ ...SettingsService, methods: [newer] });
  await assert.rejects(service.getSettings({}), { reason: "DAEMON_TOO_OLD" });
});

test("a deadline and a signal end the wait for a start, and for a reply", async () => {
  const slow = scripted("setTimeout(() => {}, 1000)");
  await assert.rejects(slow.status({ timeoutMs: 20 }), DeadlineExceeded);
  await assert.rejects(slow.status({ signal: AbortSignal.timeout(20) }), { name: "TimeoutError" });

  const chat = ctx.conversation("deadline");
  await chat.prepare(history(12));
  for await (const event of chat.condense({ summariser: "host" })) if (event.prompt) break;
  await assert.rejects(chat.waitForCondensation({ timeoutMs: 50 }), DeadlineExceeded);
  await assert.rejects(chat.waitForCondensation({ signal: AbortSignal.timeout(50) }), {
    name: "TimeoutError",
  });
});

test(
  "leaving a loop, a signal and close() each cancel a stream",
  { timeout: 20_000 },
  async (t) => {
    // It sends one empty message and then nothing, so only the client can end the stream.
    const closed: Promise<unknown>[] = [];
    const server = createServer().on("stream", (stream) => {
      closed.push(new Promise((resolve) => stream.on("error", () => {}).on("close", resolve)));
      stream.resume().respond({ "content-type": "application/grpc" });
      stream.write(new Uint8Array(5));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => server.close());
    const client = new Client({ address: `127.0.0.1:${(server.address() as AddressInfo).port}` });

    for await (const reply of client.service(CondenseService).watchConversation({}))
      if (reply) break;
    await closed[0];
    const stopping = new AbortController();
    for (const [at, cancel] of [() => stopping.abort(), () => client.close()].entries()) {
      const replies = client.conversation("c").watch(at ? {} : { signal: stopping.signal });
      await replies.next();
      const next = replies.next();
      cancel();
      await assert.rejects(next, { name: "AbortError" });
      await closed[at + 1];
    }
  },
);

test("a time-out too long for a timer is none", async () => {
  await newDaemon().ctx.status({ timeoutMs: Infinity });
});

test("the port of a daemon that is leaving is not dialled again", async (t) => {
  // It says that it is leaving, and keeps its first stream open.
  let sessions = 0;
  const leaving = createServer().on("session", () => sessions++);
  leaving.on("stream", (stream) => {
    stream.on("error", () => {}).respond({ "content-type": "application/grpc" });
    stream.session!.goaway();
    stream.write(new Uint8Array(5));
  });
  await once(leaving.listen(0, "127.0.0.1"), "listening");
  const published = join(newFolder(), "endpoint.json");
  const publish = (address: string) =>
    writeFileSync(published, JSON.stringify({ address, version: "0.1.0" }));
  const client = new Client({ home, command: ["sh", "-c", 'cat "$0"', published] });
  t.after(() => (client.close(), leaving.close()));
  const { pid } = await ctx.status();

  publish(`127.0.0.1:${(leaving.address() as AddressInfo).port}`);
  await client.conversation("c").watch().next();
  publish(endpointOf(home).address);

  assert.deepEqual([(await client.status({ timeoutMs: 5000 })).pid, sessions], [pid, 1]);
});

test("a deadline ends a stream, a wait behind other edits and a wait for a source", async () => {
  const chat = ctx.conversation("waits");
  await chat.prepare(history(1));
  await assert.rejects(async () => {
    for await (const { revision } of chat.watch({ timeoutMs: 200 })) assert(revision < 2);
  }, DeadlineExceeded);

  const slow = scripted("setTimeout(() => {}, 1000)");
  const first = assert.rejects(slow.recordEdit("a.py", { before: "" }), { name: "AbortError" });
  await assert.rejects(slow.editContext({ timeoutMs: 20 }), DeadlineExceeded);
  slow.close();
  await first;

  await assert.rejects(chat.offload(new PassThrough(), { timeoutMs: 20 }), DeadlineExceeded);
});

test("close() aborts the edits that wait, so none is applied without the one before it", async () => {
  const client = new Client({ home });
  const edits = ["a", "b", "c"].map((before) => client.recordEdit("a.py", { before }));
  client.close();
  for (const { status } of await Promise.allSettled(edits)) assert.equal(status, "rejected");
});

test("Node exits after leaving a stream with a time-out, and after an upload that stalls", () => {
  const program = `
    import { PassThrough } from "node:stream";
    import { Client } from "${new URL("../src/node/index.js", import.meta.url).href}";
    const chat = new Client({ home: process.argv[1] }).conversation("exits");
    await chat.pin("Stay.");
    for await (const _ of chat.watch({ timeoutMs: 600_000 })) break;
    const source = new PassThrough();
    source.write("a");
    await chat.offload(source, { timeoutMs: 100 }).catch((error) => console.log(error.reason));`;
  const options = { encoding: "utf8", timeout: 20_000 } as const;
  const printed = execFileSync(
    process.execPath,
    ["--input-type=module", "-e", program, home],
    options,
  );
  assert.equal(printed, "DEADLINE_EXCEEDED\n");
});

test("an append whose reply is lost is applied once", async (t) => {
  const chat = ctx.conversation("lost");
  const { revision } = await chat.prepare(history(1));
  // The first connection carries requests alone, and breaks once the turn is stored.
  let connections = 0;
  const relay = createNetServer((near) => {
    const far = createConnection(endpointOf(home).address.replace("unix:", ""));
    near.on("error", () => {}).pipe(far.on("error", () => {}));
    if (connections++) return void far.pipe(near);
    void (async () => {
      while ((await chat.history()).total < 5) await sleep(5);
      near.destroy();
      far.destroy();
    })();
  });
  const path = join(newFolder(), "relay.sock");
  await once(relay.listen(path), "listening");
  const client = new Client({ address: `unix:${path}` });
  t.after(() => (client.close(), relay.close()));

  const step = { messages: history(2).messages.slice(-2) };
  const fitted = await client.conversation("lost").prepare(step, { appendSince: revision });
  assert.deepEqual([connections, fitted.body.messages], [2, history(2).messages]);
  assert.equal((await chat.history()).total, 5);
});

test("after kill -9 an open stream fails, and a new stream or upload restarts the daemon", async () => {
  const chat = ctx.conversation("killed");
  await chat.prepare(history(1));
  const open = chat.watch();
  while (!(await open.next()).value?.isNewest);
  process.kill((await ctx.status()).pid, "SIGKILL");
  assert.equal((await chat.watch({ replayOnly: true }).next()).value?.revision, 1);
  await assert.rejects(open.next(), { reason: "UNREACHABLE" });
  process.kill((await ctx.status()).pid, "SIGKILL");
  assert.equal((await chat.offload("x".repeat(9e6))).size, 9e6);
});

test("a call after a long pause finds that the daemon has just gone", async (t) => {
  const { pid } = await ctx.status();
  t.mock.timers.enable({ apis: ["Date"], now: Date.now() + 400_000 });
  // The event loop does not run, so the client has not yet seen the connection end.
  execFileSync("sh", ["-c", `kill -9 ${pid}; sleep 0.2`]);
  assert.notEqual((await ctx.status({ timeoutMs: 10_000 })).pid, pid);
});

test("a network daemon is reached with a token, over mutual TLS", async () => {
  const [key, certificate] = [join(home, "tls.key"), join(home, "tls.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test";
  const files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate];
  execFileSync("openssl", [...request.split(" "), ...files], { stdio: "ignore" });
  const daemon = newDaemon({
    CTXD_LISTEN: "127.0.0.1:0",
    CTXD_TLS_KEY: key,
    CTXD_TLS_CERT: certificate,
    CTXD_TLS_CLIENT_CA: certificate,
  });
  const env = { ...process.env, CTXD_HOME: daemon.home };
  const token = execFileSync(
    process.env.CTXD_EXECUTABLE ?? "ctxd",
    ["access-tokens", "add", "acme"],
    {
      env,
    },
  ).toString();
  const address = (await daemon.ctx.status()).listenAddress;
  const tls = { ca: certificate, key, certificate };

  const count = (options: object) =>
    new Client({ address, token, tls, ...options }).countText("hi", { model: "gpt-4o" });
  assert.equal((await count({})).tokens, 1);
  if (process.platform === "linux") await untilProbed(address);
  const byName = address.replace("127.0.0.1", "localhost");
  await assert.rejects(count({ address: byName }), { message: /Host: localhost/ });
  await assert.rejects(count({ token: "wrong" }), { code: "UNAUTHENTICATED", reason: "BAD_TOKEN" });
  await assert.rejects(count({ tls: { key, certificate } }), {
    reason: "UNREACHABLE",
    message: /self-signed/,
  });
  await assert.rejects(count({ tls: { ca: join(home, "none") } }), { reason: "FILE_UNUSABLE" });
  await assert.rejects(count({ address: "no port:" }), { reason: "INVALID_ADDRESS" });
});
