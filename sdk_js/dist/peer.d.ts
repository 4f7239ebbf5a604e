import type { Description } from "./api.ts";
import type { Host, Transport } from "./transport.ts";
/** A peer connection with one audio track each way, and the channel for events. */
export declare class Peer {
    #private;
    readonly connection: RTCPeerConnection;
    readonly channel: RTCDataChannel;
    /** When audio could first be sent. It rejects if the connection fails before that. */
    readonly mediaAtMs: Promise<number>;
    /** Likewise for events. */
    readonly dataAtMs: Promise<number>;
    constructor(iceServers: RTCIceServer[]);
    offer(): Promise<Description>;
    accept({ sdp }: Description): Promise<void>;
    /** Starts to connect. The microphone is attached first, so the first packet carries it. */
    start(host: Host, answer: Description): Promise<void>;
    transport(opening: Pick<Transport, "instant" | "mediaAtMs" | "dataAtMs">): Transport;
    close(): void;
}
