import type { Api } from "./api.ts";
import type { AntiphonError } from "./errors.ts";
import type { ServerEvent } from "./events.ts";
import type { Sound } from "./sound.ts";
/** What a call lends to one connection. The transport releases all it holds when `signal` aborts. */
export interface Host {
    readonly api: Api;
    readonly sound: Sound;
    readonly signal: AbortSignal;
    sessionId: string | undefined;
    /** Whether a new connection can take this one's place. */
    resumable(): boolean;
    /** Whether the call has given this connection up. */
    replaced(): boolean;
    receive(event: ServerEvent): void;
    reconnecting(active: boolean): void;
    /** The connection is gone for good. */
    lost(error?: AntiphonError): void;
}
/** What brings a call back to its session. */
export interface Resumption {
    readonly secret: string;
    readonly sessionId: string;
    readonly token: string;
    readonly graceMs: number;
    /** The number of the last event that has come. */
    readonly after: () => number;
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
