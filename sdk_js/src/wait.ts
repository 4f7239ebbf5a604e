/** Waiting that ends with the call. */

/** Runs `cleanUp` when the signal aborts, or now if it has. */
export function onAbort(signal: AbortSignal, cleanUp: () => void): void {
  if (signal.aborted) cleanUp();
  else signal.addEventListener("abort", cleanUp, { once: true });
}

/** Rejects on abort. A closed peer connection never settles its own promises. */
export async function abortable<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  const aborted = Promise.withResolvers<never>();
  const reject = () => aborted.reject(signal.reason);
  onAbort(signal, reject);
  try {
    return await Promise.race([aborted.promise, promise]);
  } finally {
    signal.removeEventListener("abort", reject);
  }
}

/** Whether `promise` is fulfilled in time. It rejects only on abort. */
export async function succeedsWithin(
  promise: Promise<unknown>,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<boolean> {
  const { promise: outcome, resolve } = Promise.withResolvers<boolean>();
  const timer = setTimeout(resolve, timeoutMs, false);
  promise.then(
    () => resolve(true),
    () => resolve(false),
  );
  try {
    return await abortable(outcome, signal);
  } finally {
    clearTimeout(timer);
  }
}

export async function sleep(durationMs: number, signal: AbortSignal): Promise<void> {
  await succeedsWithin(new Promise(ignore), durationMs, signal);
}

export function ignore(): undefined {}
