import { AntiphonError } from "./errors.js";
import { abortable, ignore, onAbort } from "./wait.js";
/** Agreed in the offer, so that no message is needed to open the channel. */
const CHANNEL_ID = 0;
/** A peer connection with one audio track each way, and the channel for events. */
export class Peer {
    connection;
    channel;
    /** When audio could first be sent. It rejects if the connection fails before that. */
    mediaAtMs;
    /** Likewise for events. */
    dataAtMs;
    #audio;
    #life = new AbortController();
    constructor(iceServers) {
        const connection = new RTCPeerConnection({ iceServers, bundlePolicy: "max-bundle" });
        this.connection = connection;
        this.#audio = connection.addTransceiver("audio", { direction: "sendrecv" });
        this.channel = connection.createDataChannel("oai-events", { negotiated: true, id: CHANNEL_ID });
        const media = Promise.withResolvers();
        const data = Promise.withResolvers();
        const fail = () => {
            const message = "WebRTC could not connect. The network may be blocking UDP.";
            for (const stage of [media, data]) {
                stage.reject(new AntiphonError("connection_failed", message));
            }
        };
        this.mediaAtMs = media.promise;
        this.dataAtMs = data.promise;
        Promise.all([media.promise, data.promise]).catch(ignore);
        connection.addEventListener("connectionstatechange", () => {
            if (connection.connectionState === "connected")
                media.resolve(performance.now());
            if (connection.connectionState === "failed")
                fail();
        });
        this.channel.addEventListener("open", () => {
            // With SNAP, the channel can report first.
            for (const stage of [media, data])
                stage.resolve(performance.now());
        });
        this.channel.addEventListener("close", fail);
    }
    async offer() {
        const offer = await abortable(this.connection.createOffer(), this.#life.signal);
        await abortable(this.connection.setLocalDescription(offer), this.#life.signal);
        return { type: "webrtc", sdp: offer.sdp ?? "", dcid: CHANNEL_ID };
    }
    async accept({ sdp }) {
        const applied = this.connection.setRemoteDescription({ type: "answer", sdp });
        await abortable(applied, this.#life.signal);
    }
    /** Starts to connect. The microphone is attached first, so the first packet carries it. */
    async start(host, answer) {
        onAbort(host.signal, () => this.close());
        this.channel.onmessage = ({ data }) => host.receive(JSON.parse(data));
        const attached = this.#audio.sender.replaceTrack(host.sound.microphone);
        await Promise.all([attached, this.accept(answer)]);
        host.sound.play(this.#audio.receiver.track).catch(host.lost);
    }
    transport(opening) {
        const send = (message) => this.channel.send(message);
        return { kind: "webrtc", ...opening, peerConnection: this.connection, send };
    }
    close() {
        this.#life.abort();
        this.channel.onmessage = this.channel.onclose = null;
        this.connection.close();
    }
}
