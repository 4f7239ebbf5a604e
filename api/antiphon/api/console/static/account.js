/** The page's credential, and the two requests that it is good for. */

import { AntiphonError } from "/static/sdk/index.js";

/** @typedef {{id: string, voices: string[]}} Model */

export const BASE_URL = "/v1";
const STORAGE_KEY = "antiphon.credential";

export class Account {
  #credential = storage()?.getItem(STORAGE_KEY) ?? "";
  #onRefused;

  /** @param {(message: string) => void} onRefused Called when the server rejects the credential. */
  constructor(onRefused) {
    this.#onRefused = onRefused;
  }

  get signedIn() {
    return this.#credential !== "";
  }

  /** @param {string} credential An empty one signs out. */
  keep(credential) {
    this.#credential = credential;
    storage()?.setItem(STORAGE_KEY, credential);
  }

  /** Moves a link's token out of the address bar, where it could be copied or bookmarked. */
  takeFromLink() {
    if (!location.hash.startsWith("#pg_")) return false;
    this.keep(location.hash.slice(1));
    history.replaceState(null, "", location.pathname + location.search);
    return true;
  }

  /** @returns {Promise<Model[]>} */
  async models() {
    return (await this.#request("models")).data;
  }

  /**
   * @param {object} session
   * @returns {Promise<string>}
   */
  async mintSecret(session) {
    const body = JSON.stringify({ session });
    return (await this.#request("live/client_secrets", { method: "POST", body })).value;
  }

  /**
   * @param {string} path
   * @param {RequestInit} [init]
   */
  async #request(path, init) {
    const credential = this.#credential;
    // A stray character in a pasted key would make fetch throw.
    const authorization = `Bearer ${credential.replace(/[^!-~]/g, "?")}`;
    const headers = { authorization, "content-type": "application/json" };
    const response = await fetch(`${BASE_URL}/${path}`, { ...init, headers }).catch(() => null);
    const reply = await response?.json().catch(() => null);
    if (response?.ok && reply) return reply;
    if (!reply?.error) {
      throw new AntiphonError("server_unreachable", "The server did not answer. Is it running?");
    }
    let { code, message } = reply.error;
    if (response?.status === 401) {
      message = credential.startsWith("pg_")
        ? "That link has expired, or the server has restarted since it was made."
        : "The server does not know that API key.";
      if (credential === this.#credential) {
        this.keep("");
        this.#onRefused(message);
      }
    }
    throw new AntiphonError(code, message);
  }
}

/** Reading `sessionStorage` throws where the user has blocked site data. */
function storage() {
  try {
    return sessionStorage;
  } catch {
    return null;
  }
}
