/** The server's HTTP routes that take a client secret. */
import { AntiphonError, refusal } from "./errors.js";
const REQUEST_TIMEOUT_MS = 15_000;
export class Api {
    #baseUrl;
    #fetch;
    constructor(baseUrl, customFetch = (...args) => fetch(...args)) {
        this.#baseUrl = new URL(baseUrl, globalThis.location?.href).href.replace(/\/+$/, "");
        // Unbound, since the page's own fetch refuses any other `this`.
        this.#fetch = (...args) => customFetch(...args);
    }
    createTicket(secret, transport) {
        return this.#post("tickets", secret, { transport });
    }
    createSession(secret, transport, ticket) {
        return this.#post("sessions", secret, { transport, ticket });
    }
    restartIce(secret, id, sdp) {
        return this.#post(`sessions/${id}/ice_restart`, secret, { transport: { type: "webrtc", sdp } });
    }
    hangUp(secret, id) {
        return this.#post(`sessions/${id}/hangup`, secret);
    }
    resume(resumption, transport) {
        const { secret, sessionId, token, after } = resumption;
        return this.#post(`sessions/${sessionId}/resume`, secret, { transport, token, after: after() });
    }
    socketUrl(query = "") {
        return `${this.#baseUrl.replace(/^http/, "ws")}/live/sessions${query}`;
    }
    unreachable(details = {}) {
        const status = details.status ? ` (HTTP ${details.status})` : "";
        const message = `Antiphon did not answer at ${this.#baseUrl}${status}.`;
        return new AntiphonError("server_unreachable", message, details);
    }
    async #post(path, secret, body) {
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
        if (response.ok && (reply || !body))
            return reply;
        if (reply?.error?.message)
            throw refusal(reply.error, response.status);
        throw this.unreachable({ status: response.status });
    }
}
