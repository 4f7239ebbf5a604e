import type { ErrorBody } from "./events.ts";
/** Any failure of a call. `message` is fit to show to the user. */
export declare class AntiphonError extends Error {
    readonly name = "AntiphonError";
    readonly code: string;
    /** The HTTP status, if the server refused a request. */
    readonly status: number | undefined;
    constructor(code: string, message: string, options?: {
        cause?: unknown;
        status?: number;
    });
}
export declare function refusal({ code, type, message }: ErrorBody, status?: number): AntiphonError;
/** Keeps one of our errors as it is, and wraps any other. */
export declare function explained(cause: unknown, code: string, summary: string): AntiphonError;
export declare function connectionLost(): AntiphonError;
