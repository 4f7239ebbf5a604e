/** The form that chooses a session's model, voice, instructions and backend. */

import { find } from "./dom.js";

export class Settings {
  #fields = find("#settings", HTMLFieldSetElement);
  #model = find("#model", HTMLSelectElement);
  #voice = find("#voice", HTMLSelectElement);
  #instructions = find("#instructions", HTMLTextAreaElement);
  #backend = find("#backend", HTMLInputElement);
  /** @type {import("./account.js").Model[]} */
  #models = [];

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#model.addEventListener("input", () => this.#listVoices());
    this.#fields.addEventListener("input", onChange);
  }

  /** @param {import("./account.js").Model[]} models */
  offer(models) {
    this.#models = models;
    fill(
      this.#model,
      models.map(({ id }) => id),
    );
    this.#listVoices();
  }

  /** @param {boolean} locked */
  lock(locked) {
    this.#fields.disabled = locked;
  }

  get session() {
    const voice = this.#voice.value;
    const backend = this.#backend.value.trim();
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    return {
      model: this.#model.value,
      instructions: this.#instructions.value.trim() || undefined,
      audio: voice ? { output: { voice } } : undefined,
      delegation: backend ? { type: "responses", responses: { model: backend } } : undefined,
      antiphon: { events: true, resume: true, timezone: backend ? timeZone : undefined },
    };
  }

  #listVoices() {
    const voices = this.#models.find(({ id }) => id === this.#model.value)?.voices ?? [];
    fill(this.#voice, voices);
    this.#voice.disabled = voices.length === 0;
    if (this.#voice.disabled) this.#voice.add(new Option("Your own", ""));
  }
}

/**
 * Replaces the choices, and keeps the chosen one if it is still there.
 * @param {HTMLSelectElement} select
 * @param {string[]} names
 */
function fill(select, names) {
  const chosen = select.value;
  select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
}
