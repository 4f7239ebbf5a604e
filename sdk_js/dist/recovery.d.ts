/** Restarts ICE when a call's path breaks or the network changes. */
import type { Peer } from "./peer.ts";
import type { Host } from "./transport.ts";
export declare function keepConnected(host: Host, peer: Peer, secret: string): void;
