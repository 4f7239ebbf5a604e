import { Api } from "./api.js";
import { AntiphonError, connectionLost, explained, refusal } from "./errors.js";
import { microphoneMissing, openMicrophone } from "./microphone.js";
import { onNetworkChange } from "./network.js";
import { Planner } from "./planner.js";
import { resume } from "./resume.js";
import { Sound } from "./sound.js";
import { abortable, ignore, onAbort, sleep } from "./wait.js";
import { dialWebRtc } from "./webrtc.js";
import { dialWebSocket } from "./websocket.js";
const FALLBACK_AFTER_MS = 3000;
const CONNECT_TIMEOUT_MS = 15_000;
/** How long `close()` waits for `session.closed`, which carries the final usage. */
const GOODBYE_MS = 1000;
const GOODBYE_ID = "antiphon_client_close";
const MOST_UNSENT_EVENTS = 256;
const DEAD_SECRET = "invalid_api_key";
/** One conversation with an Antiphon server. */
export class Call {
    #options;
    #api;
    #planner;
    #listeners = new EventTarget();
    #life = new AbortController();
    /** Events that came before the call was connected, when a listener could not yet `send`. */
    #early = [];
    #state = "new";
    #muted = false;
    #closing;
    #host;
    #transport;
    #timing;
    #lastError;
    #secret = "";
    #resumption;
    #lastNumber = 0;
    /** One for each connection. Closing a peer hangs up, so they end only once another is open. */
    #connections = [];
    /** While resuming, the events that wait to be sent. */
    #unsent;
    constructor(options) {
        const { signal } = this.#life;
        const { transport = "auto", getSecret, iceServers = [] } = options;
        const webRtc = transport === "auto" ? "RTCPeerConnection" in globalThis : transport === "webrtc";
        this.#options = options;
        this.#api = new Api(options.baseUrl, options.fetch);
        this.#planner = new Planner({ api: this.#api, getSecret, webRtc, iceServers, signal });
        onNetworkChange(() => this.#planner.networkChanged(), signal);
    }
    get state() {
        return this.#state;
    }
    get sessionId() {
        return this.#host?.sessionId;
    }
    get transport() {
        return this.#transport?.kind;
    }
    get instant() {
        return this.#transport?.instant ?? false;
    }
    get timing() {
        return this.#timing;
    }
    get peerConnection() {
        return this.#transport?.peerConnection;
    }
    get levels() {
        const sound = this.#isOpen ? this.#host?.sound : undefined;
        return sound?.levels ?? { input: 0, output: 0 };
    }
    get muted() {
        return this.#muted;
    }
    set muted(muted) {
        this.#muted = muted;
        if (this.#host)
            this.#host.sound.microphone.enabled = !muted;
    }
    /** Returns a function that stops listening. */
    on(type, listener) {
        const unwrap = (event) => listener(event.detail);
        this.#listeners.addEventListener(type, unwrap);
        return () => this.#listeners.removeEventListener(type, unwrap);
    }
    /** Negotiates ahead of the click. It opens no microphone and starts no session. */
    async prepare() {
        this.#requireNew();
        await this.#planner.prepare();
    }
    /** Resolves once audio and events can be sent. If it rejects, the call is closed. */
    async connect() {
        this.#requireNew();
        const { signal } = this.#life;
        const startMs = performance.now();
        let timer;
        this.#setState("connecting");
        try {
            const plan = this.#planner.take();
            plan.catch(ignore);
            // No session starts until the user has answered the prompt, however long that takes.
            const host = await abortable(this.#openHost(), signal);
            const microphoneMs = performance.now() - startMs;
            timer = setTimeout(() => {
                this.#fail(new AntiphonError("connection_failed", "The call did not connect in time."));
            }, this.#options.connectTimeoutMs ?? CONNECT_TIMEOUT_MS);
            const transport = await this.#dialRenewing(host, await plan);
            signal.throwIfAborted();
            this.#transport = transport;
            const { mediaAtMs, dataAtMs } = transport;
            this.#timing = { microphoneMs, mediaMs: mediaAtMs - startMs, dataMs: dataAtMs - startMs };
        }
        catch (error) {
            this.#fail(explained(error, "connection_failed", "The call could not connect"));
            throw signal.reason;
        }
        finally {
            clearTimeout(timer);
        }
        this.#setState("connected");
        for (const event of this.#early.splice(0))
            this.#receive(event);
    }
    send(event) {
        if (!this.#isOpen)
            throw new AntiphonError("invalid_state", "The call is not connected.");
        try {
            if (!this.#unsent)
                this.#transport?.send(JSON.stringify(event));
            else if (this.#unsent.length < MOST_UNSENT_EVENTS)
                this.#unsent.push(JSON.stringify(event));
            else
                throw new Error("too many wait for the call to reconnect.");
        }
        catch (error) {
            throw explained(error, "send_failed", "The event was not sent");
        }
    }
    /** Takes the floor, as when a push-to-talk button goes down. Calling it again renews the hold. */
    hold() {
        this.send({ type: "antiphon.floor.hold" });
    }
    /** Ends the caller's turn. */
    release() {
        this.send({ type: "antiphon.floor.release" });
    }
    /** Sends a typed turn, which is answered as a spoken one would be. */
    sendText(text) {
        this.send({ type: "antiphon.turn.create", text });
    }
    /** Changes these settings, and keeps the others. */
    configure(settings) {
        this.send({ type: "session.update", session: { antiphon: settings } });
    }
    /** Ends the call from any state. The microphone stops at once. */
    close() {
        this.#closing ??= this.#sayGoodbye();
        return this.#closing;
    }
    get #isOpen() {
        return this.#state === "connected" || this.#state === "reconnecting";
    }
    #requireNew() {
        if (this.#state === "new")
            return;
        throw new AntiphonError("invalid_state", "A Call connects only once. Make a new one.");
    }
    async #openHost() {
        const { signal } = this.#life;
        signal.throwIfAborted();
        const sound = new Sound(await openMicrophone(this.#options.microphone));
        onAbort(signal, () => sound.close());
        sound.microphone.enabled = !this.#muted;
        sound.microphone.onended = () => this.#fail(microphoneMissing());
        return this.#newHost(sound);
    }
    #newHost(sound) {
        const connection = new AbortController();
        const replaced = () => this.#host !== host;
        const host = {
            api: this.#api,
            sound,
            signal: AbortSignal.any([this.#life.signal, connection.signal]),
            sessionId: this.#host?.sessionId,
            resumable: () => Boolean(this.#resumption),
            replaced,
            receive: (event) => replaced() || this.#receive(event),
            reconnecting: (active) => replaced() || this.#setState(active ? "reconnecting" : "connected"),
            lost: (error) => replaced() || this.#lose(sound, error),
        };
        this.#connections.push(connection);
        this.#host = host;
        return host;
    }
    #lose(sound, error) {
        const ousted = this.#lastError?.code === "connection_replaced";
        if (error || ousted || this.#closing || !this.#resumption) {
            this.#fail(error ?? this.#causeOfLoss());
        }
        else if (!this.#unsent) {
            this.#resume(sound, this.#resumption).catch((cause) => {
                this.#fail(explained(cause, "connection_lost", "The call could not be resumed"));
            });
        }
    }
    async #resume(sound, resumption) {
        const { transport, iceServers = [] } = this.#options;
        const kind = this.transport ?? "websocket";
        const openHost = () => this.#newHost(sound);
        const unsent = [];
        this.#unsent = unsent;
        this.#setState("reconnecting");
        const route = { kind, fallBack: transport !== "webrtc", iceServers, openHost };
        this.#transport = await resume(resumption, route, this.#life.signal);
        for (const older of this.#connections.splice(0, this.#connections.length - 1))
            older.abort();
        this.#unsent = undefined;
        for (const message of unsent)
            this.#transport.send(message);
        this.#setState("connected");
    }
    /** A secret can die unused: the device slept, or the prompt was left open. */
    async #dialRenewing(host, plan) {
        try {
            return await this.#dial(host, plan);
        }
        catch (error) {
            const dead = error instanceof AntiphonError && error.code === DEAD_SECRET;
            if (!dead || host.sessionId)
                throw error;
            return await this.#dial(host, await this.#planner.replace(plan));
        }
    }
    #dial(host, { ordinary, ...plan }) {
        host.signal.throwIfAborted();
        this.#secret = plan.secret;
        if (!ordinary)
            return dialWebSocket(host, plan.secret);
        const { transport, fallbackAfterMs = FALLBACK_AFTER_MS } = this.#options;
        const patience = { fallBack: transport !== "webrtc", fallbackAfterMs };
        return dialWebRtc(host, { ...plan, ordinary }, patience);
    }
    #receive(event) {
        if (this.#state === "connecting")
            this.#early.push(event);
        if (!this.#isOpen)
            return;
        if (event.sequence_number) {
            // Two attempts to resume may both have got through.
            if (event.sequence_number <= this.#lastNumber)
                return;
            this.#lastNumber = event.sequence_number;
        }
        if (event.type === "antiphon.session.resumable") {
            const { session_id: sessionId, token, grace_s } = event;
            const after = () => this.#lastNumber;
            this.#resumption = { secret: this.#secret, sessionId, token, graceMs: 1000 * grace_s, after };
        }
        if (event.type === "error" && event.error.client_event_id === GOODBYE_ID) {
            // An allow-list forbids `session.close`. Closing the connection ends the session too.
            this.#end({ reason: "close_requested" });
            return;
        }
        if (event.type === "session.started" && this.#host)
            this.#host.sessionId = event.session.id;
        this.#emit("event", event);
        this.#emit(event.type, event);
        if (event.type === "session.closed") {
            const { reason } = event;
            this.#end(reason === "close_requested" ? { reason } : { reason, error: this.#causeOfLoss() });
        }
        this.#lastError = event.type === "error" ? event.error : undefined;
    }
    /** The server's last word before a fault is an `error` that no command of ours caused. */
    #causeOfLoss() {
        const error = this.#lastError;
        return error && !error.client_event_id ? refusal(error) : connectionLost();
    }
    async #sayGoodbye() {
        if (this.#state === "connected") {
            this.#host?.sound.close();
            await Promise.try(() => this.send({ type: "session.close", event_id: GOODBYE_ID }))
                .then(() => sleep(GOODBYE_MS, this.#life.signal))
                .catch(ignore);
        }
        else if (this.#state === "reconnecting" && this.#resumption) {
            // The server would wait out the grace period.
            this.#api.hangUp(this.#secret, this.#resumption.sessionId).catch(ignore);
        }
        this.#end({ reason: "close_requested" });
    }
    #fail(error) {
        if (this.#closing)
            this.#end({ reason: "close_requested" });
        else
            this.#end({ reason: this.#transport ? "connection_lost" : "failed", error });
    }
    #end(ending) {
        if (this.#life.signal.aborted)
            return;
        this.#life.abort(ending.error ?? new AntiphonError("closed", "The call was closed."));
        this.#setState("closed");
        this.#emit("close", ending);
    }
    #setState(state) {
        if (this.#state === state || this.#state === "closed")
            return;
        this.#state = state;
        this.#emit("state", state);
    }
    #emit(type, detail) {
        this.#listeners.dispatchEvent(new CustomEvent(type, { detail }));
    }
}
