/**
 * The audio thread's side of a WebSocket call. It posts the microphone's samples, and plays those
 * posted to it. It imports nothing, because bundlers copy this file as it is.
 */
export {};
