import assert from "node:assert/strict";
import { test } from "node:test";
import { ReplyTimer } from "../../api/antiphon/api/console/static/reply-timer.js";

const [QUIET, LOUD] = [-120, -20];

/** Each stretch is [its length in ms, the input's dB, the output's dB]. */
function replyTimes(...stretches) {
  const timer = new ReplyTimer();
  const times = [];
  let nowMs = 0;
  for (const [lengthMs, inputDb, outputDb] of stretches) {
    for (const endMs = nowMs + lengthMs; nowMs < endMs; nowMs += 10) {
      times.push(timer.update(inputDb, outputDb, nowMs));
    }
  }
  return times.filter((time) => time !== undefined);
}

const turn = (waitMs, roomDb = QUIET) => [
  [1000, LOUD, QUIET],
  [waitMs - 10, roomDb, QUIET],
  [500, roomDb, LOUD],
];

test("each turn is timed once, whatever pauses the reply has", () => {
  const pause = [
    [400, QUIET, QUIET],
    [500, QUIET, LOUD],
  ];
  assert.deepEqual(replyTimes(...turn(600), ...pause, ...turn(850)), [600, 850]);
});

test("a steady noise is not speech", () => {
  assert.deepEqual(replyTimes([10_000, -42, QUIET], ...turn(700, -42)), [700]);
});

test("a greeting, a click and an echo are not replies", () => {
  assert.deepEqual(replyTimes([500, QUIET, QUIET], [500, QUIET, LOUD]), []);
  assert.deepEqual(replyTimes([30, LOUD, QUIET], [500, QUIET, QUIET], [500, QUIET, LOUD]), []);
  assert.deepEqual(replyTimes([150, LOUD, QUIET], [900, LOUD, LOUD], [150, QUIET, LOUD]), []);
});
