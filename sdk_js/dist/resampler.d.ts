/**
 * Converts a stream's sample rate with a windowed sinc filter.
 *
 * An AudioContext at the wire's rate would do this, but Firefox cannot feed one from a microphone.
 */
export declare class Resampler {
    #private;
    constructor(fromHz: number, toHz: number);
    process(block: Float32Array): Float32Array<ArrayBuffer>;
}
