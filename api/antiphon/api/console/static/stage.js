/** Shows one call: its captions, meters and figures. */

import { Captions } from "./captions.js";
import { find, milliseconds, show } from "./dom.js";
import { ReplyTimer } from "./reply-timer.js";

/** @typedef {import("/static/sdk/index.js").Call} Call */

/** A timer, because animation frames stop while the tab is hidden. */
const POLL_MS = 10;
const METER_RANGE_DB = 60;
const METER_FALL_PER_POLL = 0.02;

/** @param {Call} call One that is about to connect. */
export function present(call) {
  const captions = new Captions();
  call.on("antiphon.transcript.speculative", ({ messages }) => captions.speculate(messages));
  call.on("antiphon.transcript.final", ({ message }) => captions.settle(message));
  call.on("antiphon.transcript.acknowledgement", ({ message }) => captions.settle(message));
  for (const figure of ["#connect-time", "#reply-time", "#transport"]) show(figure, "–");
  for (const note of ["#connect-note", "#reply-note", "#transport-note"]) show(note, "");

  const stopWaiting = call.on("state", (state) => {
    if (state !== "connected") return;
    stopWaiting();
    showConnection(call);
    followLevels(call, captions);
  });
}

/** @param {Call} call */
function showConnection({ timing, transport, instant }) {
  if (!timing) return;
  // The wait for the microphone is the user's and the device's, so it is shown apart.
  show("#connect-time", milliseconds(timing.dataMs - timing.microphoneMs));
  show("#connect-note", `microphone ${milliseconds(timing.microphoneMs)}`);
  show("#transport", transport === "webrtc" ? "WebRTC" : "WebSocket");
  if (instant) show("#transport-note", "Instant Connect");
  if (transport === "websocket") show("#transport-note", "WebRTC could not connect");
}

/**
 * @param {Call} call
 * @param {Captions} captions
 */
function followLevels(call, captions) {
  const meters = ["#input-level", "#output-level"].map((id) => find(id, HTMLMeterElement));
  const replyTimer = new ReplyTimer();
  /** @type {number[]} */
  const repliesMs = [];
  const poll = setInterval(() => {
    const { input, output } = call.levels;
    const levelsDb = [input, output].map((level) => 20 * Math.log10(level + 1e-6));
    meters.forEach((meter, index) => {
      const value = 1 + levelsDb[index] / METER_RANGE_DB;
      meter.value = Math.max(value, meter.value - METER_FALL_PER_POLL);
    });
    const replyMs = replyTimer.update(levelsDb[0], levelsDb[1], performance.now());
    if (replyMs === undefined) return;
    repliesMs.push(replyMs);
    captions.noteReply(replyMs);
    show("#reply-time", milliseconds(replyMs));
    if (repliesMs.length > 1) show("#reply-note", `median ${milliseconds(median(repliesMs))}`);
  }, POLL_MS);
  call.on("close", () => {
    clearInterval(poll);
    for (const meter of meters) meter.value = 0;
  });
}

/** @param {number[]} values */
function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}
