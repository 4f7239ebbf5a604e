import type { ErrorBody } from "./events.ts";

/** Any failure of a call. `message` is fit to show to the user. */
export class AntiphonError extends Error {
  override readonly name = "AntiphonError";
  readonly code: string;
  /** The HTTP status, if the server refused a request. */
  readonly status: number | undefined;

  constructor(code: string, message: string, options: { cause?: unknown; status?: number } = {}) {
    super(message, options);
    this.code = code;
    this.status = options.status;
  }
}

export function refusal({ code, type, message }: ErrorBody, status?: number): AntiphonError {
  return new AntiphonError(code ?? type, message, { status });
}

/** Keeps one of our errors as it is, and wraps any other. */
export function explained(cause: unknown, code: string, summary: string): AntiphonError {
  if (cause instanceof AntiphonError) return cause;
  const detail = cause instanceof Error ? cause.message : String(cause);
  return new AntiphonError(code, `${summary}: ${detail}`, { cause });
}

export function connectionLost(): AntiphonError {
  return new AntiphonError("connection_lost", "The connection to the server was lost.");
}
