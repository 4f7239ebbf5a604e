/** Starts a WebRTC call, and moves it to a WebSocket if UDP does not get through. */
import type { Plan } from "./planner.ts";
import type { Host, Transport } from "./transport.ts";
type WebRtcPlan = Plan & Required<Pick<Plan, "ordinary">>;
export interface Patience {
    fallBack: boolean;
    fallbackAfterMs: number;
}
export declare function dialWebRtc(host: Host, plan: WebRtcPlan, { fallBack, fallbackAfterMs }: Patience): Promise<Transport>;
export {};
