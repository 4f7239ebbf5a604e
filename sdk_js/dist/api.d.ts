/** The server's HTTP routes that take a client secret. */
import { AntiphonError } from "./errors.ts";
import type { Resumption } from "./transport.ts";
export interface Description {
    type: "webrtc";
    sdp: string;
    dcid?: number;
}
export interface Ticket {
    ticket: string;
    expires_at: number;
    transport: Description;
}
export interface Created {
    session: {
        id: string;
    };
    transport: Description;
    ticket_used?: boolean;
}
export declare class Api {
    #private;
    constructor(baseUrl: string | URL, customFetch?: typeof fetch);
    createTicket(secret: string, transport: Description): Promise<Ticket>;
    createSession(secret: string, transport: Description, ticket?: string): Promise<Created>;
    restartIce(secret: string, id: string, sdp: string): Promise<{
        transport: Description;
    }>;
    hangUp(secret: string, id: string): Promise<unknown>;
    resume(resumption: Resumption, transport: Description): Promise<Created>;
    socketUrl(query?: string): string;
    unreachable(details?: {
        cause?: unknown;
        status?: number;
    }): AntiphonError;
}
