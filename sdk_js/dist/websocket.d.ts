/** Audio and events over a WebSocket. */
import type { Host, Resumption, Transport } from "./transport.ts";
/** Starts the secret's session, takes over one by its ID that WebRTC did not reach, or resumes. */
export declare function dialWebSocket(host: Host, secret: string, earlier?: string | Resumption): Promise<Transport>;
