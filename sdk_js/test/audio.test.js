import assert from "node:assert/strict";
import { test } from "node:test";
import { decodePcm, encodePcm } from "../src/pcm.ts";
import { Resampler } from "../src/resampler.ts";

const tone = (frequencyHz, rateHz, length = rateHz) =>
  Float32Array.from({ length }, (_, at) => Math.sin((2 * Math.PI * frequencyHz * at) / rateHz));

function inBlocks(resampler, samples, size) {
  const output = [];
  for (let at = 0; at < samples.length; at += size) {
    output.push(...resampler.process(samples.subarray(at, at + size)));
  }
  return output;
}

/** Past the start, where the filter meets the tone's sudden onset. */
const peak = (samples) => Math.max(...samples.slice(200).map(Math.abs));

for (const deviceHz of [8000, 16_000, 44_100, 48_000, 96_000]) {
  for (const [fromHz, toHz] of [
    [deviceHz, 24_000],
    [24_000, deviceHz],
  ]) {
    test(`${fromHz} to ${toHz} Hz keeps a tone's pitch, level and time, in any blocks`, () => {
      const input = tone(2500, fromHz);
      const output = inBlocks(new Resampler(fromHz, toHz), input, 441);
      const expected = tone(2500, toHz);
      assert.ok(output.length <= toHz && output.length > toHz * 0.997);
      assert.ok(peak(output.map((sample, at) => sample - expected[at])) < 0.001);
      assert.deepEqual(inBlocks(new Resampler(fromHz, toHz), input, 7), output);
    });
  }
}

test("sound above the new Nyquist frequency does not fold back", () => {
  assert.ok(peak(inBlocks(new Resampler(48_000, 24_000), tone(14_000, 48_000), 960)) < 0.001);
});

test("PCM is little-endian, and clips without wrapping", () => {
  const wire = encodePcm(Float32Array.of(0.5, 2, -2));
  assert.equal(Buffer.from(wire, "base64").toString("hex"), "0040ff7f0080");
  assert.deepEqual([...decodePcm(wire)], [0.5, 32767 / 32768, -1]);
});
