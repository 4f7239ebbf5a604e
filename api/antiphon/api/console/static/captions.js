/** The call's messages: the final ones, and below them those that may still change. */

import { find, milliseconds } from "./dom.js";

/** @typedef {import("/static/sdk/index.js").TranscriptMessage} Message */

const NAMES = { user: "You", assistant: "Assistant" };
const MAX_LINES = 500;
const AT_END_PX = 24;

export class Captions {
  #log = find("#captions", HTMLElement);
  #template = find("#caption", HTMLTemplateElement).content;
  /** @type {Map<string, HTMLElement>} By message ID, in order. */
  #provisional = new Map();
  /** A reply's sound can come before its first word. */
  #replyNote = "";

  constructor() {
    this.#log.replaceChildren();
  }

  /** @param {Message[]} messages All that are not final. */
  speculate(messages) {
    this.#keepingPlace(() => {
      const earlier = this.#provisional;
      this.#provisional = new Map();
      for (const message of messages) {
        const row = this.#fill(earlier.get(message.id), message);
        row.classList.add("provisional");
        this.#provisional.set(message.id, row);
      }
      for (const [id, row] of earlier) if (!this.#provisional.has(id)) row.remove();
      this.#log.append(...this.#provisional.values());
    });
  }

  /** @param {Message} message A final one, or an acknowledgement. */
  settle(message) {
    this.#keepingPlace(() => {
      const row = this.#fill(this.#provisional.get(message.id), message);
      this.#provisional.delete(message.id);
      this.#log.insertBefore(row, this.#provisional.values().next().value ?? null);
      if (this.#log.childElementCount > MAX_LINES) this.#log.firstElementChild?.remove();
    });
  }

  /** @param {number} replyMs */
  noteReply(replyMs) {
    this.#replyNote = milliseconds(replyMs);
    const row = this.#log.lastElementChild;
    if (row?.matches(".assistant.provisional")) this.#annotate(row);
  }

  /**
   * @param {HTMLElement | undefined} known
   * @param {Message} message
   */
  #fill(known, { type, role, text, interrupted }) {
    const row = known ?? find("p", HTMLElement, document.importNode(this.#template, true));
    const isNew = !row.classList.contains(role);
    row.className = `${role} ${type}${interrupted ? " interrupted" : ""}`;
    find(".speaker", HTMLElement, row).textContent = NAMES[role];
    find(".words", HTMLElement, row).textContent = type === "message" ? text : `(${text})`;
    if (isNew) find(".note", HTMLElement, row).textContent = "";
    if (isNew && role === "assistant") this.#annotate(row);
    return row;
  }

  /** @param {Element} row */
  #annotate(row) {
    const note = find(".note", HTMLElement, row);
    if (note.textContent) return;
    note.textContent = this.#replyNote;
    this.#replyNote = "";
  }

  /** @param {() => void} change */
  #keepingPlace(change) {
    const log = this.#log;
    const following = log.scrollHeight - log.scrollTop - log.clientHeight < AT_END_PX;
    change();
    if (following) log.scrollTop = log.scrollHeight;
  }
}
