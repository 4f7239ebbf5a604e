/** Starts a WebRTC call, and moves it to a WebSocket if UDP does not get through. */

import type { Created } from "./api.ts";
import { AntiphonError } from "./errors.ts";
import type { Peer } from "./peer.ts";
import type { Plan } from "./planner.ts";
import { keepConnected } from "./recovery.ts";
import type { Host, Transport } from "./transport.ts";
import { abortable, ignore, onAbort, succeedsWithin } from "./wait.ts";
import { dialWebSocket } from "./websocket.ts";

type WebRtcPlan = Plan & Required<Pick<Plan, "ordinary">>;

/** The share of the wait in which a browser must pair an address with the server's. */
const PAIRING_SHARE = 0.1;

export interface Patience {
  fallBack: boolean;
  fallbackAfterMs: number;
}

export async function dialWebRtc(
  host: Host,
  plan: WebRtcPlan,
  { fallBack, fallbackAfterMs }: Patience,
): Promise<Transport> {
  const { api, signal } = host;
  const { secret, ordinary, instant } = plan;
  const started = instant?.peer.start(host, instant.ticket.transport);
  const created = api.createSession(secret, ordinary.offer, instant?.ticket.ticket);
  let connected = false;
  created.then(({ session }) => {
    host.sessionId = session.id;
    // With no connection to close, the server would hold the session's slot until it timed out.
    onAbort(signal, () => connected || api.hangUp(secret, session.id).catch(ignore));
  }, ignore);

  await started;
  const ticketUsed = instant && (await ticketWins(instant.peer, created, fallbackAfterMs, signal));
  const peer = ticketUsed ? instant.peer : ordinary.peer;
  (ticketUsed ? ordinary : instant)?.peer.close();
  if (!ticketUsed) await peer.start(host, (await abortable(created, signal)).transport);

  if (fallBack && !(await connectsWithin(peer, fallbackAfterMs, signal))) {
    // The peer goes on trying meanwhile. The server takes whichever reaches it first.
    try {
      const socket = await dialWebSocket(host, secret, host.sessionId);
      peer.close();
      connected = true;
      return socket;
    } catch (error) {
      if (!(await succeedsWithin(peer.mediaAtMs, fallbackAfterMs, signal))) throw error;
    }
  }

  const opened = Promise.all([peer.mediaAtMs, peer.dataAtMs]);
  const [mediaAtMs, dataAtMs] = await abortable(opened, signal);
  connected = true;
  keepConnected(host, peer, secret);
  return peer.transport({ instant: Boolean(ticketUsed), mediaAtMs, dataAtMs });
}

async function connectsWithin(peer: Peer, timeoutMs: number, signal: AbortSignal) {
  if (await succeedsWithin(peer.mediaAtMs, timeoutMs * PAIRING_SHARE, signal)) return true;
  // With no pair to try, there is nothing to wait for. Firefox has none for a server on loopback.
  const { iceGatheringState, iceConnectionState } = peer.connection;
  if (iceGatheringState === "complete" && iceConnectionState === "new") return false;
  return succeedsWithin(peer.mediaAtMs, timeoutMs * (1 - PAIRING_SHARE), signal);
}

/** Whether the session belongs to the ticket's peer. That peer may open before the reply comes. */
function ticketWins(
  peer: Peer,
  created: Promise<Created>,
  patienceMs: number,
  signal: AbortSignal,
): Promise<boolean> {
  const replied = created.then(
    (reply) => reply.ticket_used === true,
    async (error) => {
      const unanswered = error instanceof AntiphonError && error.code === "server_unreachable";
      if (unanswered && (await succeedsWithin(peer.dataAtMs, patienceMs, signal))) return true;
      throw error;
    },
  );
  const opened = peer.dataAtMs.then(
    () => true,
    () => replied,
  );
  return abortable(Promise.race([replied, opened]), signal);
}
