/** Waiting that ends with the call. */
/** Runs `cleanUp` when the signal aborts, or now if it has. */
export function onAbort(signal, cleanUp) {
    if (signal.aborted)
        cleanUp();
    else
        signal.addEventListener("abort", cleanUp, { once: true });
}
/** Rejects on abort. A closed peer connection never settles its own promises. */
export async function abortable(promise, signal) {
    const aborted = Promise.withResolvers();
    const reject = () => aborted.reject(signal.reason);
    onAbort(signal, reject);
    try {
        return await Promise.race([aborted.promise, promise]);
    }
    finally {
        signal.removeEventListener("abort", reject);
    }
}
/** Whether `promise` is fulfilled in time. It rejects only on abort. */
export async function succeedsWithin(promise, timeoutMs, signal) {
    const { promise: outcome, resolve } = Promise.withResolvers();
    const timer = setTimeout(resolve, timeoutMs, false);
    promise.then(() => resolve(true), () => resolve(false));
    try {
        return await abortable(outcome, signal);
    }
    finally {
        clearTimeout(timer);
    }
}
export async function sleep(durationMs, signal) {
    await succeedsWithin(new Promise(ignore), durationMs, signal);
}
export function ignore() { }
