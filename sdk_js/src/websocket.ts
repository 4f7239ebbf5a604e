/** Audio and events over a WebSocket. */

import { AntiphonError, refusal } from "./errors.ts";
import type { ServerEvent } from "./events.ts";
import { decodePcm, encodePcm } from "./pcm.ts";
import { Resampler } from "./resampler.ts";
import type { Host, Resumption, Transport } from "./transport.ts";
import { abortable, onAbort } from "./wait.ts";

type Message = ServerEvent | { type: "session.output_audio.delta"; delta: string };

const GIVEN_UP = 4000;
const DEFAULT_FORMAT = { type: "audio/pcm", rate: 24_000 };
/** About 2 s of audio. While a stalled socket holds more, the microphone's frames are dropped. */
const UNSENT_LIMIT_BYTES = 128 * 1024;

/** Starts the secret's session, takes over one by its ID that WebRTC did not reach, or resumes. */
export async function dialWebSocket(
  host: Host,
  secret: string,
  earlier?: string | Resumption,
): Promise<Transport> {
  const duplex = await abortable(host.sound.openDuplex(), host.signal);
  const protocols = ["antiphon", `antiphon-secret.${secret}`];
  let query = earlier ? `?fallback=${earlier}` : "";
  if (typeof earlier === "object") {
    query = `?resume=${earlier.sessionId}&after=${earlier.after()}`;
    protocols.push(`antiphon-resume.${earlier.token}`);
  }
  const socket = new WebSocket(host.api.socketUrl(query), protocols);
  const { promise: accepted, resolve, reject } = Promise.withResolvers<void>();
  let play: ((base64: string) => void) | undefined;

  socket.onclose = () => (play ? host.lost() : reject(host.api.unreachable()));
  socket.onmessage = ({ data }) => {
    const message: Message = JSON.parse(data);
    if (!play) {
      // Any first message but an error will do, since an allow-list may hide `session.started`.
      if (message.type === "error") return reject(refusal(message.error));
      try {
        play = streamAudio(socket, duplex, wireRateHz(message));
      } catch (error) {
        return reject(error);
      }
      resolve();
    }
    if (message.type === "session.output_audio.delta") play(message.delta);
    else host.receive(message);
  };

  const release = () => {
    socket.onclose = socket.onmessage = null;
    // Any other code leaves a resumable session waiting.
    socket.close(host.replaced() ? GIVEN_UP : 1000);
    duplex.port.close();
    host.sound.closeDuplex(duplex);
  };
  onAbort(host.signal, release);
  await abortable(accepted, host.signal).catch((error) => {
    release();
    throw error;
  });
  const nowMs = performance.now();
  return {
    kind: "websocket",
    instant: false,
    mediaAtMs: nowMs,
    dataAtMs: nowMs,
    send: (message) => socket.send(message),
  };
}

function wireRateHz(first: Message): number {
  const started = first.type === "session.started" ? first.session.audio?.format : undefined;
  const resumed = first.type === "antiphon.session.resumed" ? first.audio_format : undefined;
  const { type, rate } = started ?? resumed ?? DEFAULT_FORMAT;
  if (type === DEFAULT_FORMAT.type) return rate;
  const message = `The browser client needs audio/pcm, but the session uses ${type}.`;
  throw new AntiphonError("unsupported_format", message);
}

/** Starts sending the microphone, and returns what plays the server's audio. */
function streamAudio(socket: WebSocket, duplex: AudioWorkletNode, rateHz: number) {
  const outbound = new Resampler(duplex.context.sampleRate, rateHz);
  const inbound = new Resampler(rateHz, duplex.context.sampleRate);
  // The port has kept the frames since the node was made, so speech while connecting is heard.
  duplex.port.onmessage = ({ data }) => {
    if (socket.readyState !== WebSocket.OPEN || socket.bufferedAmount > UNSENT_LIMIT_BYTES) return;
    const audio = encodePcm(outbound.process(data));
    socket.send(JSON.stringify({ type: "session.input_audio.append", audio }));
  };
  return (base64: string) => {
    const samples = inbound.process(decodePcm(base64));
    duplex.port.postMessage(samples, [samples.buffer]);
  };
}
