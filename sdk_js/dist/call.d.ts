import { AntiphonError } from "./errors.ts";
import type { ClientEvent, CloseReason, ServerEvent, Settings } from "./events.ts";
import { type Levels } from "./sound.ts";
import type { Transport } from "./transport.ts";
export interface CallOptions {
    /** The server's `/v1` URL. */
    baseUrl: string | URL;
    /** Returns a new client secret each time. */
    getSecret: () => string | Promise<string>;
    transport?: "auto" | "webrtc" | "websocket";
    microphone?: MediaStream | MediaTrackConstraints;
    fallbackAfterMs?: number;
    connectTimeoutMs?: number;
    iceServers?: RTCIceServer[];
    fetch?: typeof fetch;
}
export type CallState = "new" | "connecting" | "connected" | "reconnecting" | "closed";
/** Each counts from `connect()`. */
export interface Timing {
    microphoneMs: number;
    mediaMs: number;
    dataMs: number;
}
export interface Ending {
    reason: CloseReason | "failed";
    error?: AntiphonError;
}
export type CallEvents = {
    [Event in ServerEvent as Event["type"]]: Event;
} & {
    event: ServerEvent;
    state: CallState;
    close: Ending;
};
/** One conversation with an Antiphon server. */
export declare class Call {
    #private;
    constructor(options: CallOptions);
    get state(): CallState;
    get sessionId(): string | undefined;
    get transport(): Transport["kind"] | undefined;
    get instant(): boolean;
    get timing(): Timing | undefined;
    get peerConnection(): RTCPeerConnection | undefined;
    get levels(): Levels;
    get muted(): boolean;
    set muted(muted: boolean);
    /** Returns a function that stops listening. */
    on<Type extends keyof CallEvents>(type: Type, listener: (value: CallEvents[Type]) => void): () => void;
    /** Negotiates ahead of the click. It opens no microphone and starts no session. */
    prepare(): Promise<void>;
    /** Resolves once audio and events can be sent. If it rejects, the call is closed. */
    connect(): Promise<void>;
    send(event: ClientEvent): void;
    /** Takes the floor, as when a push-to-talk button goes down. Calling it again renews the hold. */
    hold(): void;
    /** Ends the caller's turn. */
    release(): void;
    /** Sends a typed turn, which is answered as a spoken one would be. */
    sendText(text: string): void;
    /** Changes these settings, and keeps the others. */
    configure(settings: Settings): void;
    /** Ends the call from any state. The microphone stops at once. */
    close(): Promise<void>;
}
