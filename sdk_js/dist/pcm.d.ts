/** Between samples, where full scale is 1, and the wire's base64 PCM16. */
export declare function encodePcm(samples: Float32Array): string;
export declare function decodePcm(base64: string): Float32Array;
