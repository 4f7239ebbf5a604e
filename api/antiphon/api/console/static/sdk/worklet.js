/**
 * The audio thread's side of a WebSocket call. It posts the microphone's samples, and plays those
 * posted to it. It imports nothing, because bundlers copy this file as it is.
 */
const FRAME_MS = 20;
/** Held before playing starts, to cover the network's jitter. */
const TARGET_MS = 60;
/** Beyond this the oldest audio is dropped, since all that is held delays an interruption. */
const LIMIT_MS = 500;
const samplesIn = (durationMs) => Math.round((sampleRate * durationMs) / 1000);
class Playout {
    #blocks = [];
    #held = 0;
    #playing = false;
    push(block) {
        // The server's silence is exact. Skipping it makes up for a stall, and for clock drift.
        if (this.#held >= samplesIn(TARGET_MS) && block.every((sample) => sample === 0))
            return;
        this.#blocks.push(block);
        this.#held += block.length;
        while (this.#held > samplesIn(LIMIT_MS))
            this.#held -= this.#blocks.shift()?.length ?? 0;
    }
    pull(output) {
        this.#playing ||= this.#held >= samplesIn(TARGET_MS);
        for (let filled = 0; this.#playing && filled < output.length;) {
            const block = this.#blocks.shift();
            if (!block) {
                this.#playing = false;
                return;
            }
            const count = Math.min(block.length, output.length - filled);
            output.set(block.subarray(0, count), filled);
            if (count < block.length)
                this.#blocks.unshift(block.subarray(count));
            filled += count;
            this.#held -= count;
        }
    }
}
class Duplex extends AudioWorkletProcessor {
    #playout = new Playout();
    #frame = new Float32Array(samplesIn(FRAME_MS));
    #filled = 0;
    constructor() {
        super();
        this.port.onmessage = ({ data }) => this.#playout.push(data);
    }
    process([[input]], [[output]]) {
        for (let index = 0; index < output.length; index++) {
            // A muted or idle source has no channel at all.
            this.#frame[this.#filled++] = input?.[index] ?? 0;
            if (this.#filled === this.#frame.length) {
                this.port.postMessage(this.#frame);
                this.#filled = 0;
            }
        }
        this.#playout.pull(output);
        return true;
    }
}
registerProcessor("antiphon-duplex", Duplex);
export {};
