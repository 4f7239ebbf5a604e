/** An application that uses the client, and records what happens for a test to read. */

import { Call } from "/sdk/index.js";

const made = { RTCPeerConnection: [], AudioContext: [], WebSocket: [], tracks: [] };
for (const name of ["RTCPeerConnection", "AudioContext", "WebSocket"]) {
  const Native = window[name];
  window[name] = class extends Native {
    constructor(...args) {
      super(...args);
      made[name].push(this);
    }
  };
}

const timers = new Set();
const { setTimeout: realSetTimeout, clearTimeout: realClearTimeout } = window;
window.setTimeout = (action, delayMs, ...args) => {
  const timer = realSetTimeout(() => timers.delete(timer) && action(...args), delayMs);
  timers.add(timer);
  return timer;
};
window.clearTimeout = (timer) => timers.delete(timer) && realClearTimeout(timer);

if (navigator.mediaDevices) {
  const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async (constraints) => {
    await window.permission;
    const stream = await getUserMedia(constraints);
    made.tracks.push(...stream.getTracks());
    return stream;
  };
}

/** Lets a test hold a request, and send the media through a relay. */
async function recordingFetch(url, init) {
  const request = { route: url.split("/").at(-1), body: JSON.parse(init.body ?? "null") };
  seen.requests.push(request);
  await window.beforeRequest?.(request);
  const response = await fetch(url, init);
  const reply = await response.json().catch(() => null);
  if (reply?.transport && window.routeAnswer) {
    reply.transport.sdp = await window.routeAnswer(reply.transport.sdp);
  }
  Object.assign(request, { status: response.status, reply });
  return Response.json(reply, { status: response.status });
}

window.newCall = (options) => {
  const seen = { secrets: [], requests: [], events: [], states: [], endings: [] };
  const getSecret = async () => {
    seen.secrets.push(await window.mintSecret());
    return seen.secrets.at(-1);
  };
  const call = new Call({ getSecret, fetch: recordingFetch, ...options });
  call.on("event", (event) => seen.events.push(event));
  call.on("state", (state) => seen.states.push(state));
  call.on("close", ({ reason, error }) => seen.endings.push([reason, error?.code ?? null]));
  Object.assign(window, { call, seen });
};

window.made = made;

window.transcript = (side) =>
  seen.events
    .filter(({ type }) => type === `session.${side}_transcript.delta`)
    .map(({ delta }) => delta)
    .join("");

window.failure = (promise) =>
  promise.then(
    () => null,
    ({ name, code, message, status }) => ({ name, code, message, status }),
  );

window.stats = async (type) =>
  [...(await call.peerConnection.getStats()).values()].find((report) => report.type === type);

/** Names whatever has not been released. */
window.held = () => [
  ...made.RTCPeerConnection.filter((peer) => peer.signalingState !== "closed").map(() => "peer"),
  ...made.AudioContext.filter(({ state }) => state !== "closed").map(() => "context"),
  ...made.WebSocket.filter(({ readyState }) => readyState !== WebSocket.CLOSED).map(() => "socket"),
  ...made.tracks.filter(({ readyState }) => readyState !== "ended").map(() => "track"),
  ...[...timers].map(() => "timer"),
];
