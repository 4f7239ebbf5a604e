/** All that can be done before the click: a secret, offers, and an Instant Connect ticket. */
import type { Api, Description, Ticket } from "./api.ts";
import { Peer } from "./peer.ts";
export interface Plan {
    secret: string;
    /** For ordinary signalling. A call that starts on a WebSocket has none. */
    ordinary?: {
        peer: Peer;
        offer: Description;
    };
    instant?: {
        peer: Peer;
        ticket: Ticket;
    };
}
export interface PlannerOptions {
    api: Api;
    getSecret: () => string | Promise<string>;
    webRtc: boolean;
    iceServers: RTCIceServer[];
    signal: AbortSignal;
}
export declare class Planner {
    #private;
    constructor(options: PlannerOptions);
    /** Makes a plan with a ticket, and renews it until it is taken. */
    prepare(): Promise<void>;
    /** A prepared peer's sockets belong to the old network. */
    networkChanged(): void;
    /** The prepared plan if there is one, or else a new one without a ticket. */
    take(): Promise<Plan>;
    /** Closes the plan's peers, then makes another. */
    replace(plan: Plan): Promise<Plan>;
}
