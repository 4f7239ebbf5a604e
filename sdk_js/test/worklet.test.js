import assert from "node:assert/strict";
import { test } from "node:test";

// The audio thread's globals. At this rate a sample is a millisecond.
let Duplex;
globalThis.sampleRate = 1000;
globalThis.registerProcessor = (_, processor) => {
  Duplex = processor;
};
globalThis.AudioWorkletProcessor = class {
  posted = [];
  port = { postMessage: (frame) => this.posted.push([...frame]) };
};
await import("../src/worklet.ts");

const repeat = (value, count) => Array(count).fill(value);

function receive(duplex, values) {
  for (const value of values) duplex.port.onmessage({ data: new Float32Array(20).fill(value) });
}

function play(duplex, durationMs, microphone = []) {
  const output = new Float32Array(durationMs);
  duplex.process([microphone], [[output]]);
  return [...output];
}

test("playing waits for a margin, and waits again after running dry", () => {
  const duplex = new Duplex();
  receive(duplex, [1, 2]);
  assert.deepEqual(play(duplex, 7), repeat(0, 7));
  receive(duplex, [3]);
  assert.deepEqual(play(duplex, 25), [...repeat(1, 20), ...repeat(2, 5)]);
  assert.deepEqual(play(duplex, 40), [...repeat(2, 15), ...repeat(3, 20), ...repeat(0, 5)]);
  receive(duplex, [4]);
  assert.deepEqual(play(duplex, 7), repeat(0, 7));
});

test("a burst keeps its speech, and its delay is made up in silence", () => {
  const duplex = new Duplex();
  receive(duplex, [...repeat(1, 10), ...repeat(0, 50), 2]);
  assert.deepEqual(play(duplex, 220), [...repeat(1, 200), ...repeat(2, 20)]);
});

test("a pause that arrives on time is played whole", () => {
  const duplex = new Duplex();
  const values = [1, 1, 0, 0, 0, 0, 0, 2, 2, 2];
  const heard = values.map((value) => {
    receive(duplex, [value]);
    return play(duplex, 20)[0];
  });
  assert.deepEqual(heard.slice(2), values.slice(0, -2));
});

test("only the newest half second is held", () => {
  const duplex = new Duplex();
  receive(duplex, [...repeat(1, 500), ...repeat(2, 25)]);
  assert.deepEqual(play(duplex, 510), [...repeat(2, 500), ...repeat(0, 10)]);
});

test("the microphone is posted in 20 ms frames, with silence for a missing channel", () => {
  const duplex = new Duplex();
  play(duplex, 30, [new Float32Array(30).fill(1)]);
  play(duplex, 15);
  assert.deepEqual(duplex.posted, [repeat(1, 20), [...repeat(1, 10), ...repeat(0, 10)]]);
});
