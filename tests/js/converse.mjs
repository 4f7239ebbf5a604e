// Holds one conversation through the official `openai` package, and prints the outcome as JSON.
//
//   node converse.mjs BASE_URL KEY MODEL PCM24K_FILE
//
// It sends the file in real time, then silence until the reply has ended.

import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

import OpenAI from "openai";
import { LiveWS } from "openai/resources/live/ws";

const RATE_HZ = 24_000;
const FRAME_MS = 20;
const FRAME_BYTES = (2 * RATE_HZ * FRAME_MS) / 1000;
const SOUND_PEAK = 100;
const REPLY_ENDED_MS = 1_500;
const MAX_REPLY_MS = 30_000;

if (process.argv.length !== 6) {
  console.error("usage: node converse.mjs BASE_URL KEY MODEL PCM24K_FILE");
  process.exit(2);
}
const [baseURL, apiKey, model, path] = process.argv.slice(2);
const question = await readFile(path);
const result = { heard: "", said: "", sound_s: 0, reason: null, close_code: null };
let lastSoundMs = Infinity;

const live = new LiveWS(new OpenAI({ baseURL, apiKey }));
live.on("error", (error) => {
  console.error(error.message);
  process.exit(1);
});
live.on("session.input_transcript.delta", ({ delta }) => (result.heard += delta));
live.on("session.output_transcript.delta", ({ delta }) => (result.said += delta));
live.on("session.output_audio.delta", ({ delta }) => {
  const samples = new Int16Array(Uint8Array.fromBase64(delta).buffer);
  if (samples.some((sample) => Math.abs(sample) > SOUND_PEAK)) {
    result.sound_s += samples.length / RATE_HZ;
    lastSoundMs = performance.now();
  }
});
live.on("session.closed", ({ reason }) => (result.reason = reason));
const closed = new Promise((resolve) => live.on("close", resolve));

live.send({ type: "session.start", session: { model } });
await live.emitted("session.started");

const startMs = performance.now();
const questionEndMs = startMs + (question.length / FRAME_BYTES) * FRAME_MS;
const finished = (nowMs) =>
  nowMs > Math.max(questionEndMs, lastSoundMs) + REPLY_ENDED_MS ||
  nowMs > questionEndMs + MAX_REPLY_MS;
for (let index = 0; !result.reason && !finished(performance.now()); index++) {
  const frame = new Uint8Array(FRAME_BYTES);
  frame.set(question.subarray(index * FRAME_BYTES, (index + 1) * FRAME_BYTES));
  live.send({ type: "session.input_audio.append", audio: frame.toBase64() });
  await sleep(Math.max(0, startMs + (index + 1) * FRAME_MS - performance.now()));
}

live.send({ type: "session.close" });
result.close_code = await closed;
console.log(JSON.stringify(result));
