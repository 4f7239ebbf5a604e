/** Both speakers' words. Each has one open line, so words said at once do not interleave. */

import { find, milliseconds } from "./dom.js";

/** @typedef {"user" | "assistant"} Speaker */
/** @typedef {{row: HTMLElement, endMs: number}} Line */

const NAMES = { user: "You", assistant: "Assistant" };
/** A pause this long starts a new line. */
const PAUSE_MS = 2500;
/** So does this shorter one, once the other speaker has begun a line. */
const TURN_PAUSE_MS = 700;
const MAX_LINES = 500;
const AT_END_PX = 24;

export class Captions {
  #log = find("#captions", HTMLElement);
  #template = find("#caption", HTMLTemplateElement).content;
  /** @type {Partial<Record<Speaker, Line>>} */
  #open = {};
  /** A reply's sound can come before its first word. */
  #replyNote = "";

  constructor() {
    this.#log.replaceChildren();
  }

  /**
   * @param {Speaker} speaker
   * @param {{delta: string, start_ms: number, end_ms: number}} fragment
   */
  add(speaker, { delta, start_ms, end_ms }) {
    const log = this.#log;
    const following = log.scrollHeight - log.scrollTop - log.clientHeight < AT_END_PX;
    let line = this.#open[speaker];
    const pauseMs = line?.row === log.lastElementChild ? PAUSE_MS : TURN_PAUSE_MS;
    if (!line || start_ms - line.endMs > pauseMs) line = this.#startLine(speaker);
    line.endMs = end_ms;
    find(".words", HTMLElement, line.row).append(delta);
    if (following) log.scrollTop = log.scrollHeight;
  }

  /** @param {number} replyMs */
  noteReply(replyMs) {
    this.#replyNote = milliseconds(replyMs);
    const row = this.#open.assistant?.row;
    if (row && row === this.#log.lastElementChild) this.#annotate(row);
  }

  /** @param {Speaker} speaker */
  #startLine(speaker) {
    const row = find("p", HTMLElement, document.importNode(this.#template, true));
    row.className = speaker;
    find(".speaker", HTMLElement, row).textContent = NAMES[speaker];
    if (speaker === "assistant") this.#annotate(row);
    this.#log.append(row);
    if (this.#log.childElementCount > MAX_LINES) this.#log.firstElementChild?.remove();
    const line = { row, endMs: 0 };
    this.#open[speaker] = line;
    return line;
  }

  /** @param {HTMLElement} row */
  #annotate(row) {
    const note = find(".note", HTMLElement, row);
    if (note.textContent) return;
    note.textContent = this.#replyNote;
    this.#replyNote = "";
  }
}
