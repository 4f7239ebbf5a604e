/** The server's HTTP routes that take a client secret. */

import { AntiphonError, refusal } from "./errors.ts";
import type { Resumption } from "./transport.ts";

export interface Description {
  type: "webrtc";
  sdp: string;
  dcid?: number;
}

export interface Ticket {
  ticket: string;
  expires_at: number;
  transport: Description;
}

export interface Created {
  session: { id: string };
  transport: Description;
  ticket_used?: boolean;
}

const REQUEST_TIMEOUT_MS = 15_000;

export class Api {
  readonly #baseUrl: string;
  readonly #fetch: typeof fetch;

  constructor(baseUrl: string | URL, customFetch: typeof fetch = (...args) => fetch(...args)) {
    this.#baseUrl = new URL(baseUrl, globalThis.location?.href).href.replace(/\/+$/, "");
    // Unbound, since the page's own fetch refuses any other `this`.
    this.#fetch = (...args) => customFetch(...args);
  }

  createTicket(secret: string, transport: Description): Promise<Ticket> {
    return this.#post("tickets", secret, { transport });
  }

  createSession(secret: string, transport: Description, ticket?: string): Promise<Created> {
    return this.#post("sessions", secret, { transport, ticket });
  }

  restartIce(secret: string, id: string, sdp: string): Promise<{ transport: Description }> {
    return this.#post(`sessions/${id}/ice_restart`, secret, { transport: { type: "webrtc", sdp } });
  }

  hangUp(secret: string, id: string): Promise<unknown> {
    return this.#post(`sessions/${id}/hangup`, secret);
  }

  resume(resumption: Resumption, transport: Description): Promise<Created> {
    const { secret, sessionId, token, after } = resumption;
    return this.#post(`sessions/${sessionId}/resume`, secret, { transport, token, after: after() });
  }

  socketUrl(query = ""): string {
    return `${this.#baseUrl.replace(/^http/, "ws")}/live/sessions${query}`;
  }

  unreachable(details: { cause?: unknown; status?: number } = {}): AntiphonError {
    const status = details.status ? ` (HTTP ${details.status})` : "";
    const message = `Antiphon did not answer at ${this.#baseUrl}${status}.`;
    return new AntiphonError("server_unreachable", message, details);
  }

  async #post<T>(path: string, secret: string, body?: object): Promise<T> {
    const response = await this.#fetch(`${this.#baseUrl}/live/${path}`, {
      method: "POST",
      headers: { Authorization: `Bearer ${secret}`, "Content-Type": "application/json" },
      body: JSON.stringify(body),
      // A hangup must outlive a page that is closing.
      keepalive: !body,
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    }).catch((cause) => {
      throw this.unreachable({ cause });
    });
    const reply = await response.json().catch(() => null);
    if (response.ok && (reply || !body)) return reply;
    if (reply?.error?.message) throw refusal(reply.error, response.status);
    throw this.unreachable({ status: response.status });
  }
}
