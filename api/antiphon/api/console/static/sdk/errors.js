/** Any failure of a call. `message` is fit to show to the user. */
export class AntiphonError extends Error {
    name = "AntiphonError";
    code;
    /** The HTTP status, if the server refused a request. */
    status;
    constructor(code, message, options = {}) {
        super(message, options);
        this.code = code;
        this.status = options.status;
    }
}
export function refusal({ code, type, message }, status) {
    return new AntiphonError(code ?? type, message, { status });
}
/** Keeps one of our errors as it is, and wraps any other. */
export function explained(cause, code, summary) {
    if (cause instanceof AntiphonError)
        return cause;
    const detail = cause instanceof Error ? cause.message : String(cause);
    return new AntiphonError(code, `${summary}: ${detail}`, { cause });
}
export function connectionLost() {
    return new AntiphonError("connection_lost", "The connection to the server was lost.");
}
