/** Times each reply from levels alone: from the end of the user's speech to the first sound. */

const AUDIBLE_DB = -50;
/** Speech stands this far above the room, and no further than `SPEECH_RANGE_DB` below its peak. */
const ABOVE_ROOM_DB = 12;
const SPEECH_RANGE_DB = 30;
const ROOM_RISE_DB_PER_MS = 0.003;
const PEAK_FALL_DB_PER_MS = 0.003;
/** Less than this is a click or a cough. */
const MIN_SPEECH_MS = 120;
/** Sound that starts sooner is talking over the user. */
const MIN_REPLY_MS = 100;

export class ReplyTimer {
  #roomDb = AUDIBLE_DB - ABOVE_ROOM_DB;
  #peakDb = AUDIBLE_DB;
  #lastMs = Number.NaN;
  /** How much the user has said since the assistant last sounded, and when that ended. */
  #speechMs = 0;
  #speechEndMs = 0;

  /**
   * Returns a reply's time at its first sound, and otherwise undefined.
   * @param {number} inputDb
   * @param {number} outputDb
   * @param {number} nowMs
   */
  update(inputDb, outputDb, nowMs) {
    const elapsedMs = nowMs - this.#lastMs || 0;
    this.#lastMs = nowMs;
    const roomDb = Math.min(inputDb, this.#roomDb + ROOM_RISE_DB_PER_MS * elapsedMs);
    this.#roomDb = Math.max(roomDb, AUDIBLE_DB - ABOVE_ROOM_DB);
    this.#peakDb = Math.max(inputDb, this.#peakDb - PEAK_FALL_DB_PER_MS * elapsedMs);
    if (inputDb > Math.max(this.#roomDb + ABOVE_ROOM_DB, this.#peakDb - SPEECH_RANGE_DB)) {
      this.#speechMs += elapsedMs;
      this.#speechEndMs = nowMs;
    }
    if (outputDb <= AUDIBLE_DB) return undefined;
    const asked = this.#speechMs >= MIN_SPEECH_MS;
    const replyMs = nowMs - this.#speechEndMs;
    this.#speechMs = 0;
    return asked && replyMs >= MIN_REPLY_MS ? replyMs : undefined;
  }
}
