/** All that can be done before the click: a secret, offers, and an Instant Connect ticket. */

import type { Api, Description, Ticket } from "./api.ts";
import { AntiphonError, explained } from "./errors.ts";
import { Peer } from "./peer.ts";
import { abortable, ignore, onAbort } from "./wait.ts";

export interface Plan {
  secret: string;
  /** For ordinary signalling. A call that starts on a WebSocket has none. */
  ordinary?: { peer: Peer; offer: Description };
  instant?: { peer: Peer; ticket: Ticket };
}

export interface PlannerOptions {
  api: Api;
  getSecret: () => string | Promise<string>;
  webRtc: boolean;
  iceServers: RTCIceServer[];
  signal: AbortSignal;
}

const TICKET_LIFE_MS = 300_000;
const RENEW_AT_SHARE = 0.8;
const SOONEST_RENEWAL_MS = 1000;
const RETRY_MS = 30_000;

export class Planner {
  readonly #options: PlannerOptions;
  readonly #peers = new Set<Peer>();
  #ready: Plan | undefined;
  #renewal: Promise<void> | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #taken = false;

  constructor(options: PlannerOptions) {
    this.#options = options;
    onAbort(options.signal, () => {
      clearTimeout(this.#timer);
      for (const peer of this.#peers) peer.close();
    });
  }

  /** Makes a plan with a ticket, and renews it until it is taken. */
  async prepare(): Promise<void> {
    if (!this.#ready) await this.#renew();
  }

  /** A prepared peer's sockets belong to the old network. */
  networkChanged(): void {
    if (this.#timer !== undefined && !this.#taken) this.#renew().catch(ignore);
  }

  /** The prepared plan if there is one, or else a new one without a ticket. */
  async take(): Promise<Plan> {
    this.#taken = true;
    clearTimeout(this.#timer);
    // One that is under way is no slower than starting again.
    if (!this.#ready) await this.#renewal?.catch(ignore);
    return this.#ready ?? this.#make(false);
  }

  /** Closes the plan's peers, then makes another. */
  replace(plan: Plan): Promise<Plan> {
    this.#discard(plan);
    return this.#make(false);
  }

  #renew(): Promise<void> {
    // Each renewal has its own secret. A second ticket for one secret would void the first, which
    // a click may be about to use.
    this.#renewal ??= this.#make(true)
      .then(
        (plan) => {
          if (this.#taken && this.#ready) return this.#discard(plan);
          if (this.#ready) this.#discard(this.#ready);
          this.#ready = plan;
          this.#renewIn(renewalDelayMs(plan.instant?.ticket));
        },
        (error) => {
          this.#renewIn(RETRY_MS);
          throw error;
        },
      )
      .finally(() => {
        this.#renewal = undefined;
      });
    return this.#renewal;
  }

  #renewIn(delayMs: number): void {
    clearTimeout(this.#timer);
    if (this.#taken || this.#options.signal.aborted) return;
    this.#timer = setTimeout(() => this.#renew().catch(ignore), delayMs);
  }

  async #make(withTicket: boolean): Promise<Plan> {
    const { api, webRtc, iceServers, signal } = this.#options;
    signal.throwIfAborted();
    const peers = Array.from({ length: webRtc ? (withTicket ? 2 : 1) : 0 }, () => {
      const peer = new Peer(iceServers);
      this.#peers.add(peer);
      return peer;
    });
    try {
      const made = Promise.all([this.#secret(), ...peers.map((peer) => peer.offer())]);
      const [secret, ...offers] = await abortable(made, signal);
      const plan: Plan = { secret };
      if (peers[0]) plan.ordinary = { peer: peers[0], offer: offers[0] };
      if (peers[1]) {
        const ticket = await abortable(api.createTicket(secret, offers[1]), signal);
        plan.instant = { peer: peers[1], ticket };
      }
      return plan;
    } catch (error) {
      for (const peer of peers) this.#close(peer);
      signal.throwIfAborted();
      throw explained(error, "connection_failed", "The call could not be prepared");
    }
  }

  async #secret(): Promise<string> {
    const secret = await Promise.try(this.#options.getSecret).catch((cause) => {
      throw explained(cause, "secret_unavailable", "Could not get a client secret");
    });
    // Also stops an API key from being used in a page by mistake.
    if (typeof secret === "string" && /^ek_[\w.-]+$/.test(secret)) return secret;
    throw new AntiphonError("secret_unavailable", "getSecret must return a client secret: ek_...");
  }

  #discard(plan: Plan): void {
    for (const route of [plan.ordinary, plan.instant]) if (route) this.#close(route.peer);
  }

  #close(peer: Peer): void {
    peer.close();
    this.#peers.delete(peer);
  }
}

function renewalDelayMs(ticket: Ticket | undefined): number {
  const leftMs = ticket ? ticket.expires_at * 1000 - Date.now() : TICKET_LIFE_MS;
  // A new ticket that seems long expired shows that this device's clock is wrong.
  const lifeMs = leftMs > -SOONEST_RENEWAL_MS ? Math.min(leftMs, TICKET_LIFE_MS) : TICKET_LIFE_MS;
  return Math.max(SOONEST_RENEWAL_MS, lifeMs * RENEW_AT_SHARE);
}
