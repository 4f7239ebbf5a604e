/** Brings a call back to its session on a new connection. */
import type { Host, Resumption, Transport } from "./transport.ts";
export interface Route {
    kind: Transport["kind"];
    /** Whether the other transport may be tried too. */
    fallBack: boolean;
    iceServers: RTCIceServer[];
    /** Makes the host of one attempt. */
    openHost(): Host;
}
/** Tries until the server refuses, the grace period is over, or `signal` aborts. */
export declare function resume(resumption: Resumption, route: Route, signal: AbortSignal): Promise<Transport>;
