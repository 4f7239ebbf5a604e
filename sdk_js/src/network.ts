/** Calls `listener` when this device comes online, or moves to another kind of network. */
export function onNetworkChange(listener: () => void, signal: AbortSignal): void {
  globalThis.addEventListener?.("online", listener, { signal });
  const { connection } = navigator as { connection?: EventTarget & { type?: string } };
  let type = connection?.type;
  const changed = () => {
    // It also fires for each new estimate of the bandwidth.
    if (connection?.type === type) return;
    type = connection?.type;
    listener();
  };
  connection?.addEventListener("change", changed, { signal });
}
