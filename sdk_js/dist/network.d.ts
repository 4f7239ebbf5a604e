/** Calls `listener` when this device comes online, or moves to another kind of network. */
export declare function onNetworkChange(listener: () => void, signal: AbortSignal): void;
