/** Audio and events over a WebSocket. */
import type { Host, Transport } from "./transport.ts";
/** Starts the secret's session or, with `fallbackId`, takes over one that WebRTC did not reach. */
export declare function dialWebSocket(host: Host, secret: string, fallbackId?: string): Promise<Transport>;
