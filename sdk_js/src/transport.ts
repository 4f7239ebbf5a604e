import type { Api } from "./api.ts";
import type { AntiphonError } from "./errors.ts";
import type { ServerEvent } from "./events.ts";
import type { Sound } from "./sound.ts";

/** What a call lends to its transport. The transport releases all it holds when `signal` aborts. */
export interface Host {
  readonly api: Api;
  readonly sound: Sound;
  readonly signal: AbortSignal;
  sessionId: string | undefined;
  receive(event: ServerEvent): void;
  reconnecting(active: boolean): void;
  /** The connection is gone for good. */
  lost(error?: AntiphonError): void;
}

/** An open connection. Its times are those of `performance.now()`. */
export interface Transport {
  readonly kind: "webrtc" | "websocket";
  readonly instant: boolean;
  readonly mediaAtMs: number;
  readonly dataAtMs: number;
  readonly peerConnection?: RTCPeerConnection;
  send(message: string): void;
}
