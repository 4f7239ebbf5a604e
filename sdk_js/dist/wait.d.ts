/** Waiting that ends with the call. */
/** Runs `cleanUp` when the signal aborts, or now if it has. */
export declare function onAbort(signal: AbortSignal, cleanUp: () => void): void;
/** Rejects on abort. A closed peer connection never settles its own promises. */
export declare function abortable<T>(promise: Promise<T>, signal: AbortSignal): Promise<T>;
/** Whether `promise` is fulfilled in time. It rejects only on abort. */
export declare function succeedsWithin(promise: Promise<unknown>, timeoutMs: number, signal: AbortSignal): Promise<boolean>;
export declare function sleep(durationMs: number, signal: AbortSignal): Promise<void>;
export declare function ignore(): undefined;
