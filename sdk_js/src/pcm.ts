/** Between samples, where full scale is 1, and the wire's base64 PCM16. */

export function encodePcm(samples: Float32Array): string {
  const pcm = Int16Array.from(samples, (sample) =>
    Math.max(-32768, Math.min(32767, Math.round(sample * 32768))),
  );
  return btoa(String.fromCharCode(...new Uint8Array(pcm.buffer)));
}

export function decodePcm(base64: string): Float32Array {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return Float32Array.from(new Int16Array(bytes.buffer), (sample) => sample / 32768);
}
