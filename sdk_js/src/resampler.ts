/** Zero crossings of the filter on each side. With 16, it delays speech by under 1.5 ms. */
const CROSSINGS = 16;
/** The cutoff, as a share of the lower Nyquist frequency. */
const CUTOFF = 0.9;

/**
 * Converts a stream's sample rate with a windowed sinc filter.
 *
 * An AudioContext at the wire's rate would do this, but Firefox cannot feed one from a microphone.
 */
export class Resampler {
  /** One filter for each place at which an output sample can fall between two input samples. */
  readonly #filters: Float32Array[];
  readonly #step: number;
  readonly #taps: number;
  #held: Float32Array;
  /** Where the next output's filter starts in `#held`, in 1 / `#filters.length` of a sample. */
  #position = 0;

  constructor(fromHz: number, toHz: number) {
    const unitHz = greatestCommonDivisor(fromHz, toHz);
    const phases = toHz / unitHz;
    const cutoff = CUTOFF * Math.min(1, toHz / fromHz);
    const reach = Math.ceil(CROSSINGS / cutoff);
    this.#step = fromHz / unitHz;
    this.#taps = 2 * reach;
    this.#held = new Float32Array(reach - 1);
    this.#filters = Array.from({ length: phases }, (_, phase) =>
      Float32Array.from({ length: this.#taps }, (_, tap) => {
        const distance = tap - (reach - 1) - phase / phases;
        return cutoff * sinc(cutoff * distance) * blackman(distance / reach);
      }),
    );
  }

  process(block: Float32Array): Float32Array<ArrayBuffer> {
    const input = new Float32Array(this.#held.length + block.length);
    input.set(this.#held);
    input.set(block, this.#held.length);
    const phases = this.#filters.length;
    const end = (input.length - this.#taps + 1) * phases;
    const output = new Float32Array(Math.max(0, Math.ceil((end - this.#position) / this.#step)));
    for (let index = 0; index < output.length; index++, this.#position += this.#step) {
      const start = Math.floor(this.#position / phases);
      const filter = this.#filters[this.#position % phases];
      let sum = 0;
      for (let tap = 0; tap < filter.length; tap++) sum += filter[tap] * input[start + tap];
      output[index] = sum;
    }
    this.#held = input.slice(Math.floor(this.#position / phases));
    this.#position %= phases;
    return output;
  }
}

function sinc(x: number): number {
  return x === 0 ? 1 : Math.sin(Math.PI * x) / (Math.PI * x);
}

function blackman(x: number): number {
  return 0.42 + 0.5 * Math.cos(Math.PI * x) + 0.08 * Math.cos(2 * Math.PI * x);
}

function greatestCommonDivisor(a: number, b: number): number {
  return b === 0 ? a : greatestCommonDivisor(b, a % b);
}
