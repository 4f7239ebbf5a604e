import { Api } from "./api.ts";
import { AntiphonError, connectionLost, explained, refusal } from "./errors.ts";
import type { ClientEvent, CloseReason, ErrorBody, ServerEvent, Settings } from "./events.ts";
import { microphoneMissing, openMicrophone } from "./microphone.ts";
import { onNetworkChange } from "./network.ts";
import { type Plan, Planner } from "./planner.ts";
import { resume } from "./resume.ts";
import { type Levels, Sound } from "./sound.ts";
import type { Host, Resumption, Transport } from "./transport.ts";
import { abortable, ignore, onAbort, sleep } from "./wait.ts";
import { dialWebRtc } from "./webrtc.ts";
import { dialWebSocket } from "./websocket.ts";

export interface CallOptions {
  /** The server's `/v1` URL. */
  baseUrl: string | URL;
  /** Returns a new client secret each time. */
  getSecret: () => string | Promise<string>;
  transport?: "auto" | "webrtc" | "websocket";
  microphone?: MediaStream | MediaTrackConstraints;
  fallbackAfterMs?: number;
  connectTimeoutMs?: number;
  iceServers?: RTCIceServer[];
  fetch?: typeof fetch;
}

export type CallState = "new" | "connecting" | "connected" | "reconnecting" | "closed";

/** Each counts from `connect()`. */
export interface Timing {
  microphoneMs: number;
  mediaMs: number;
  dataMs: number;
}

export interface Ending {
  reason: CloseReason | "failed";
  error?: AntiphonError;
}

export type CallEvents = { [Event in ServerEvent as Event["type"]]: Event } & {
  event: ServerEvent;
  state: CallState;
  close: Ending;
};

const FALLBACK_AFTER_MS = 3000;
const CONNECT_TIMEOUT_MS = 15_000;
/** How long `close()` waits for `session.closed`, which carries the final usage. */
const GOODBYE_MS = 1000;
const GOODBYE_ID = "antiphon_client_close";
const MOST_UNSENT_EVENTS = 256;
const DEAD_SECRET = "invalid_api_key";

/** One conversation with an Antiphon server. */
export class Call {
  readonly #options: CallOptions;
  readonly #api: Api;
  readonly #planner: Planner;
  readonly #listeners = new EventTarget();
  readonly #life = new AbortController();
  /** Events that came before the call was connected, when a listener could not yet `send`. */
  readonly #early: ServerEvent[] = [];
  #state: CallState = "new";
  #muted = false;
  #closing: Promise<void> | undefined;
  #host: Host | undefined;
  #transport: Transport | undefined;
  #timing: Timing | undefined;
  #lastError: ErrorBody | undefined;
  #secret = "";
  #resumption: Resumption | undefined;
  #lastNumber = 0;
  /** One for each connection. Closing a peer hangs up, so they end only once another is open. */
  #connections: AbortController[] = [];
  /** While resuming, the events that wait to be sent. */
  #unsent: string[] | undefined;

  constructor(options: CallOptions) {
    const { signal } = this.#life;
    const { transport = "auto", getSecret, iceServers = [] } = options;
    const webRtc =
      transport === "auto" ? "RTCPeerConnection" in globalThis : transport === "webrtc";
    this.#options = options;
    this.#api = new Api(options.baseUrl, options.fetch);
    this.#planner = new Planner({ api: this.#api, getSecret, webRtc, iceServers, signal });
    onNetworkChange(() => this.#planner.networkChanged(), signal);
  }

  get state(): CallState {
    return this.#state;
  }

  get sessionId(): string | undefined {
    return this.#host?.sessionId;
  }

  get transport(): Transport["kind"] | undefined {
    return this.#transport?.kind;
  }

  get instant(): boolean {
    return this.#transport?.instant ?? false;
  }

  get timing(): Timing | undefined {
    return this.#timing;
  }

  get peerConnection(): RTCPeerConnection | undefined {
    return this.#transport?.peerConnection;
  }

  get levels(): Levels {
    const sound = this.#isOpen ? this.#host?.sound : undefined;
    return sound?.levels ?? { input: 0, output: 0 };
  }

  get muted(): boolean {
    return this.#muted;
  }

  set muted(muted: boolean) {
    this.#muted = muted;
    if (this.#host) this.#host.sound.microphone.enabled = !muted;
  }

  /** Returns a function that stops listening. */
  on<Type extends keyof CallEvents>(
    type: Type,
    listener: (value: CallEvents[Type]) => void,
  ): () => void {
    const unwrap = (event: Event) => listener((event as CustomEvent).detail);
    this.#listeners.addEventListener(type, unwrap);
    return () => this.#listeners.removeEventListener(type, unwrap);
  }

  /** Negotiates ahead of the click. It opens no microphone and starts no session. */
  async prepare(): Promise<void> {
    this.#requireNew();
    await this.#planner.prepare();
  }

  /** Resolves once audio and events can be sent. If it rejects, the call is closed. */
  async connect(): Promise<void> {
    this.#requireNew();
    const { signal } = this.#life;
    const startMs = performance.now();
    let timer: ReturnType<typeof setTimeout> | undefined;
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
    } catch (error) {
      this.#fail(explained(error, "connection_failed", "The call could not connect"));
      throw signal.reason;
    } finally {
      clearTimeout(timer);
    }
    this.#setState("connected");
    for (const event of this.#early.splice(0)) this.#receive(event);
  }

  send(event: ClientEvent): void {
    if (!this.#isOpen) throw new AntiphonError("invalid_state", "The call is not connected.");
    try {
      if (!this.#unsent) this.#transport?.send(JSON.stringify(event));
      else if (this.#unsent.length < MOST_UNSENT_EVENTS) this.#unsent.push(JSON.stringify(event));
      else throw new Error("too many wait for the call to reconnect.");
    } catch (error) {
      throw explained(error, "send_failed", "The event was not sent");
    }
  }

  /** Takes the floor, as when a push-to-talk button goes down. Calling it again renews the hold. */
  hold(): void {
    this.send({ type: "antiphon.floor.hold" });
  }

  /** Ends the caller's turn. */
  release(): void {
    this.send({ type: "antiphon.floor.release" });
  }

  /** Sends a typed turn, which is answered as a spoken one would be. */
  sendText(text: string): void {
    this.send({ type: "antiphon.turn.create", text });
  }

  /** Changes these settings, and keeps the others. */
  configure(settings: Settings): void {
    this.send({ type: "session.update", session: { antiphon: settings } });
  }

  /** Ends the call from any state. The microphone stops at once. */
  close(): Promise<void> {
    this.#closing ??= this.#sayGoodbye();
    return this.#closing;
  }

  get #isOpen(): boolean {
    return this.#state === "connected" || this.#state === "reconnecting";
  }

  #requireNew(): void {
    if (this.#state === "new") return;
    throw new AntiphonError("invalid_state", "A Call connects only once. Make a new one.");
  }

  async #openHost(): Promise<Host> {
    const { signal } = this.#life;
    signal.throwIfAborted();
    const sound = new Sound(await openMicrophone(this.#options.microphone));
    onAbort(signal, () => sound.close());
    sound.microphone.enabled = !this.#muted;
    sound.microphone.onended = () => this.#fail(microphoneMissing());
    return this.#newHost(sound);
  }

  #newHost(sound: Sound): Host {
    const connection = new AbortController();
    const replaced = () => this.#host !== host;
    const host: Host = {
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

  #lose(sound: Sound, error?: AntiphonError): void {
    const ousted = this.#lastError?.code === "connection_replaced";
    if (error || ousted || this.#closing || !this.#resumption) {
      this.#fail(error ?? this.#causeOfLoss());
    } else if (!this.#unsent) {
      this.#resume(sound, this.#resumption).catch((cause) => {
        this.#fail(explained(cause, "connection_lost", "The call could not be resumed"));
      });
    }
  }

  async #resume(sound: Sound, resumption: Resumption): Promise<void> {
    const { transport, iceServers = [] } = this.#options;
    const kind = this.transport ?? "websocket";
    const openHost = () => this.#newHost(sound);
    const unsent: string[] = [];
    this.#unsent = unsent;
    this.#setState("reconnecting");
    const route = { kind, fallBack: transport !== "webrtc", iceServers, openHost };
    this.#transport = await resume(resumption, route, this.#life.signal);
    for (const older of this.#connections.splice(0, this.#connections.length - 1)) older.abort();
    this.#unsent = undefined;
    for (const message of unsent) this.#transport.send(message);
    this.#setState("connected");
  }

  /** A secret can die unused: the device slept, or the prompt was left open. */
  async #dialRenewing(host: Host, plan: Plan): Promise<Transport> {
    try {
      return await this.#dial(host, plan);
    } catch (error) {
      const dead = error instanceof AntiphonError && error.code === DEAD_SECRET;
      if (!dead || host.sessionId) throw error;
      return await this.#dial(host, await this.#planner.replace(plan));
    }
  }

  #dial(host: Host, { ordinary, ...plan }: Plan): Promise<Transport> {
    host.signal.throwIfAborted();
    this.#secret = plan.secret;
    if (!ordinary) return dialWebSocket(host, plan.secret);
    const { transport, fallbackAfterMs = FALLBACK_AFTER_MS } = this.#options;
    const patience = { fallBack: transport !== "webrtc", fallbackAfterMs };
    return dialWebRtc(host, { ...plan, ordinary }, patience);
  }

  #receive(event: ServerEvent): void {
    if (this.#state === "connecting") this.#early.push(event);
    if (!this.#isOpen) return;
    if (event.sequence_number) {
      // Two attempts to resume may both have got through.
      if (event.sequence_number <= this.#lastNumber) return;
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
    if (event.type === "session.started" && this.#host) this.#host.sessionId = event.session.id;
    this.#emit("event", event);
    this.#emit(event.type, event);
    if (event.type === "session.closed") {
      const { reason } = event;
      this.#end(reason === "close_requested" ? { reason } : { reason, error: this.#causeOfLoss() });
    }
    this.#lastError = event.type === "error" ? event.error : undefined;
  }

  /** The server's last word before a fault is an `error` that no command of ours caused. */
  #causeOfLoss(): AntiphonError {
    const error = this.#lastError;
    return error && !error.client_event_id ? refusal(error) : connectionLost();
  }

  async #sayGoodbye(): Promise<void> {
    if (this.#state === "connected") {
      this.#host?.sound.close();
      await Promise.try(() => this.send({ type: "session.close", event_id: GOODBYE_ID }))
        .then(() => sleep(GOODBYE_MS, this.#life.signal))
        .catch(ignore);
    } else if (this.#state === "reconnecting" && this.#resumption) {
      // The server would wait out the grace period.
      this.#api.hangUp(this.#secret, this.#resumption.sessionId).catch(ignore);
    }
    this.#end({ reason: "close_requested" });
  }

  #fail(error: AntiphonError): void {
    if (this.#closing) this.#end({ reason: "close_requested" });
    else this.#end({ reason: this.#transport ? "connection_lost" : "failed", error });
  }

  #end(ending: Ending): void {
    if (this.#life.signal.aborted) return;
    this.#life.abort(ending.error ?? new AntiphonError("closed", "The call was closed."));
    this.#setState("closed");
    this.#emit("close", ending);
  }

  #setState(state: CallState): void {
    if (this.#state === state || this.#state === "closed") return;
    this.#state = state;
    this.#emit("state", state);
  }

  #emit(type: keyof CallEvents, detail: CallEvents[keyof CallEvents]): void {
    this.#listeners.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
