// The benchmark's side of the page. It watches the browser's own objects, so that no figure rests
// on what the SDK says of itself. Times are on the page's clock.
(() => {
  const times = {};
  const events = [];
  const recordings = { microphone: [], speaker: [] };
  const packets = { up: [], down: [] };
  const opened = Promise.withResolvers();
  let options, microphone, dial, hangUp;
  let pausedMs = 0;

  function reach(stage) {
    times[stage] ??= performance.now() - pausedMs;
    if (times.media && times.data && times.event) opened.resolve();
  }

  async function record(name, track) {
    if (!options.record) return;
    const { readable } = new MediaStreamTrackProcessor({ track, maxBufferSize: 1000 });
    for await (const data of readable) {
      const atMs = performance.now();
      const samples = new Float32Array(data.numberOfFrames);
      data.copyTo(samples, { planeIndex: 0, format: "f32-planar" });
      recordings[name].push({ atMs, samples, rateHz: data.sampleRate });
      data.close();
    }
  }

  function tapPackets(direction, end) {
    const { readable, writable } = end.createEncodedStreams();
    const transform = (frame, output) => {
      packets[direction].push(new Uint8Array(frame.data).toHex());
      output.enqueue(frame);
    };
    readable.pipeThrough(new TransformStream({ transform })).pipeTo(writable).catch(() => {});
  }

  globalThis.RTCPeerConnection = class extends RTCPeerConnection {
    constructor(configuration) {
      super({ ...configuration, encodedInsertableStreams: Boolean(options.packets) });
      this.addEventListener("track", ({ track }) => record("speaker", track));
      this.addEventListener("connectionstatechange", () => {
        if (this.connectionState === "connected") reach("media");
      });
    }

    addTransceiver(...args) {
      const transceiver = super.addTransceiver(...args);
      if (options.packets) {
        tapPackets("up", transceiver.sender);
        tapPackets("down", transceiver.receiver);
      }
      return transceiver;
    }

    createDataChannel(...args) {
      const channel = super.createDataChannel(...args);
      channel.addEventListener("open", () => reach("data"));
      channel.addEventListener("message", () => reach("event"));
      return channel;
    }
  };

  // On a WebSocket, the SDK plays through Web Audio.
  const { connect } = AudioNode.prototype;
  AudioNode.prototype.connect = function (target, ...rest) {
    if (target instanceof AudioDestinationNode) {
      const tap = connect.call(this, this.context.createMediaStreamDestination());
      record("speaker", tap.stream.getAudioTracks()[0]);
    }
    return connect.call(this, target, ...rest);
  };

  async function post(path, body) {
    const response = await fetch(`/v1/live/${path}`, {
      method: "POST",
      headers: { Authorization: `Bearer ${options.key}`, "Content-Type": "application/json" },
      body: JSON.stringify(body),
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  async function makeOffer() {
    const connection = new RTCPeerConnection({ iceServers: [] });
    connection.addTransceiver(microphone.getAudioTracks()[0]);
    connection.createDataChannel("oai-events");
    const offer = await connection.createOffer();
    await connection.setLocalDescription(offer);
    return { connection, transport: { type: "webrtc", sdp: offer.sdp } };
  }

  /** The client that any WebRTC tutorial gives, but with its offer made ahead of the click. */
  async function preparePlain() {
    const { connection, transport } = await makeOffer();
    const speaker = new Audio();
    connection.ontrack = ({ track }) => {
      speaker.srcObject = new MediaStream([track]);
      speaker.play().catch(() => {});
    };
    hangUp = () => connection.close();
    dial = async () => {
      const reply = await post("sessions", { session: options.session, transport });
      const startMs = performance.now();
      const sdp = await route(reply.transport.sdp);
      pausedMs = performance.now() - startMs; // Setting up the relay is no part of a call.
      await connection.setRemoteDescription({ type: "answer", sdp });
      await opened.promise;
      return {};
    };
  }

  async function prepareSdk() {
    const { Call } = await import("/static/sdk/index.js");
    const { key, transport, stale } = options;
    const call = new Call({ baseUrl: "/v1", getSecret: () => key, transport, microphone });
    call.on("event", (event) => events.push([performance.now(), event]));
    await call.prepare();
    if (stale) {
      // A second ticket for one secret voids the first.
      const other = await makeOffer();
      await post("tickets", { transport: other.transport });
      other.connection.close();
    }
    hangUp = () => call.close();
    dial = async () => {
      await call.connect();
      if (transport === "webrtc") await opened.promise;
      return { instant: call.instant };
    };
  }

  const pack = (chunks) => ({
    rate_hz: chunks[0]?.rateHz,
    chunks: chunks.map(({ atMs, samples }) => [atMs, new Uint8Array(samples.buffer).toBase64()]),
  });

  globalThis.bench = {
    async prepare(given) {
      options = given;
      const on = !options.raw;
      const audio = { echoCancellation: on, noiseSuppression: on, autoGainControl: on };
      microphone = await navigator.mediaDevices.getUserMedia({ audio: { ...audio, channelCount: 1 } });
      record("microphone", microphone.getAudioTracks()[0]);
      await (options.transport ? prepareSdk() : preparePlain());
    },

    async click() {
      const clickMs = performance.now();
      const result = await dial();
      for (const [stage, atMs] of Object.entries(times)) result[`${stage}_ms`] = atMs - clickMs;
      return result;
    },

    playedMs: () => microphone.getAudioTracks()[0].stats.totalFramesDuration,

    async finish() {
      const { microphone, speaker } = recordings;
      const [sent, heard] = [microphone.slice(), speaker.slice()];
      await hangUp();
      // As text, since Playwright is slow to carry large structures.
      return JSON.stringify({ events, packets, microphone: pack(sent), speaker: pack(heard) });
    },
  };
})();
