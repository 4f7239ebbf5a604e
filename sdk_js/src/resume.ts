/** Brings a call back to its session on a new connection. */

import { AntiphonError } from "./errors.ts";
import { Peer } from "./peer.ts";
import { keepConnected } from "./recovery.ts";
import type { Host, Resumption, Transport } from "./transport.ts";
import { abortable, onAbort, sleep, succeedsWithin } from "./wait.ts";
import { dialWebSocket } from "./websocket.ts";

const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 1000;
/** An attempt over a path that drops everything would otherwise outlast the grace period. */
const ATTEMPT_MS = 4000;
/** The server may notice the loss this much later than we do, and its grace starts only then. */
const UNNOTICED_MS = 20_000;
const PASSING = new Set([
  "server_unreachable",
  "server_unavailable",
  "server_at_capacity",
  "server_shutting_down",
  "internal_error",
  "rate_limit_exceeded",
  "connection_failed",
]);

export interface Route {
  kind: Transport["kind"];
  /** Whether the other transport may be tried too. */
  fallBack: boolean;
  iceServers: RTCIceServer[];
  /** Makes the host of one attempt. */
  openHost(): Host;
}

/** Tries until the server refuses, the grace period is over, or `signal` aborts. */
export async function resume(
  resumption: Resumption,
  route: Route,
  signal: AbortSignal,
): Promise<Transport> {
  const giveUpAtMs = performance.now() + resumption.graceMs + UNNOTICED_MS;
  let { kind } = route;
  for (let count = 0; ; count++) {
    const host = route.openHost();
    const attempt =
      kind === "webrtc"
        ? resumeWebRtc(host, resumption, route.iceServers)
        : dialWebSocket(host, resumption.secret, resumption);
    try {
      await succeedsWithin(attempt, ATTEMPT_MS, signal);
      const late = new AntiphonError("connection_failed", "The call did not reconnect in time.");
      return await Promise.race([attempt, Promise.reject(late)]);
    } catch (error) {
      const passing = error instanceof AntiphonError && PASSING.has(error.code);
      if (!passing || performance.now() >= giveUpAtMs) throw error;
      // The new network may block UDP.
      if (route.fallBack && error.code === "connection_failed") {
        kind = kind === "webrtc" ? "websocket" : route.kind;
      }
    }
    await sleep(Math.min(FIRST_RETRY_MS * 2 ** count, LONGEST_RETRY_MS), signal);
  }
}

async function resumeWebRtc(
  host: Host,
  resumption: Resumption,
  iceServers: RTCIceServer[],
): Promise<Transport> {
  const { signal } = host;
  const peer = new Peer(iceServers);
  onAbort(signal, () => peer.close());
  const reply = await abortable(host.api.resume(resumption, await peer.offer()), signal).catch(
    (error) => {
      peer.close();
      throw error;
    },
  );
  if (host.replaced()) throw new AntiphonError("closed", "A later attempt is under way.");
  await peer.start(host, reply.transport);
  const opened = Promise.all([peer.mediaAtMs, peer.dataAtMs]);
  const [mediaAtMs, dataAtMs] = await abortable(opened, signal);
  keepConnected(host, peer, resumption.secret);
  return peer.transport({ instant: false, mediaAtMs, dataAtMs });
}
