import { AntiphonError } from "./errors.js";
import { ignore } from "./wait.js";
/** About 20 ms at the usual rates. */
const METER_SAMPLES = 1024;
/** A call's microphone, speaker and meters. */
export class Sound {
    microphone;
    #speaker = new Audio();
    #window = new Float32Array(METER_SAMPLES);
    #duplexes = new Set();
    #graph;
    constructor(microphone) {
        this.microphone = microphone;
    }
    get levels() {
        const graph = this.#openGraph();
        const stream = this.#speaker.srcObject;
        if (stream && graph.remote?.mediaStream !== stream) {
            graph.remote?.disconnect();
            graph.remote = graph.context.createMediaStreamSource(stream);
            graph.remote.connect(graph.output);
        }
        return { input: this.#level(graph.input), output: this.#level(graph.output) };
    }
    /** Plays a peer's track. It rejects only if the browser forbids that. */
    async play(track) {
        this.#speaker.srcObject = new MediaStream([track]);
        await this.#speaker.play().catch((cause) => {
            if (cause.name !== "NotAllowedError")
                return;
            const message = "The browser blocked the sound. Start the call with a click or a key press.";
            throw new AntiphonError("playback_blocked", message, { cause });
        });
    }
    /** A node that posts the microphone's samples to its port, and plays those posted to it. */
    async openDuplex() {
        const { context, microphone, output } = this.#openGraph();
        await context.audioWorklet.addModule(new URL("./worklet.js", import.meta.url));
        const node = new AudioWorkletNode(context, "antiphon-duplex", {
            channelCount: 1,
            channelCountMode: "explicit",
            outputChannelCount: [1],
        });
        microphone.connect(node).connect(context.destination);
        node.connect(output);
        this.#duplexes.add(node);
        return node;
    }
    closeDuplex(node) {
        if (!this.#duplexes.delete(node))
            return;
        this.#graph?.microphone.disconnect(node);
        node.disconnect();
    }
    close() {
        this.microphone.stop();
        this.#speaker.srcObject = null;
        this.#graph?.context.close().catch(ignore);
    }
    /** Made on first use: a WebRTC call needs it only for meters, and should not wait for it. */
    #openGraph() {
        if (!this.#graph) {
            const context = new AudioContext();
            const meter = () => new AnalyserNode(context, { fftSize: METER_SAMPLES });
            const microphone = context.createMediaStreamSource(new MediaStream([this.microphone]));
            this.#graph = { context, microphone, input: meter(), output: meter() };
            microphone.connect(this.#graph.input);
            context.resume().catch(ignore);
        }
        return this.#graph;
    }
    #level(meter) {
        meter.getFloatTimeDomainData(this.#window);
        return Math.min(1, Math.hypot(...this.#window) / Math.sqrt(METER_SAMPLES));
    }
}
