/** The protocol's events, with the fields that a page is likely to use. */
export interface Session {
    id: string;
    model: string;
    expires_at: number;
    audio?: {
        format?: {
            type: string;
            rate: number;
        };
    };
    antiphon?: Settings & Fields;
}
/** The settings under `antiphon` that may change during a call. */
export interface Settings {
    turn_taking?: "auto" | "push_to_talk";
    max_hold_s?: number;
    patience_ms?: number;
    interruptibility?: "none" | "low" | "medium" | "high";
    background_speech?: "ignore" | "hear";
    language?: string | string[];
    voices?: Record<string, string>;
    speaking_rate?: number;
    pronunciations?: Record<string, string>;
    dictation?: "auto" | "off" | "phone" | "date" | "spelling" | "email" | "code";
    dictation_pause_ms?: number;
    read_back?: "characters" | "natural";
    hints?: string[];
    end_call?: boolean;
    check_in_after_s?: number;
    check_in_wait_s?: number;
}
export interface ErrorBody {
    type: string;
    code?: string | null;
    message: string;
    param?: string | null;
    client_event_id?: string;
}
export type CloseReason = "close_requested" | "expired" | "content" | "remote_hangup" | "connection_lost";
export interface Delegation {
    id: string;
    target: "client" | "responses" | "decisions";
    response_id?: string;
}
/** One question's answer. They come in the order of the questions. */
export type Answer = {
    name: string | null;
} & ({
    type: "predicate";
    probability: number;
} | {
    type: "choice";
    choice: string | boolean;
    confidence: number;
} | {
    type: "score";
    score: number;
    confidence: number;
} | {
    type: "refusal";
});
export interface TranscriptMessage {
    id: string;
    type: "message" | "acknowledgement";
    role: "user" | "assistant";
    text: string;
    start_ms: number;
    end_ms: number;
    interrupted: boolean;
}
type Fields = Record<string, unknown>;
type Context = "instructions" | "thinking" | "commentary";
type Span = {
    start_ms: number;
    end_ms: number;
};
type Usage = {
    usage: {
        seconds: number;
    };
};
type Envelope = {
    event_id: string;
    client_event_id?: string;
    sequence_number?: number;
};
export type ServerEvent = Envelope & ({
    type: "session.started" | "session.updated";
    session: Session;
} | ({
    type: "session.closed";
    reason: CloseReason;
    session: Session;
} & Usage) | ({
    type: "session.usage.updated";
} & Usage) | ({
    type: `session.${"input" | "output"}_transcript.delta`;
    delta: string;
} & Span) | ({
    type: `session.${Context}.appended`;
} & Span) | {
    type: `session.input_audio.${"muted" | "unmuted"}` | "session.paused" | "session.resumed";
} | {
    type: "antiphon.transcript.speculative";
    messages: TranscriptMessage[];
} | {
    type: `antiphon.transcript.${"final" | "acknowledgement"}`;
    message: TranscriptMessage;
} | {
    type: "antiphon.reply.timing";
    start_ms: number;
    stages_ms: Record<string, number>;
} | {
    type: "session.delegation.created";
    delegation: Delegation;
    offset_ms: number;
} | {
    type: "response.event";
    delegation_id: string | null;
    event: {
        type: string;
    } & Fields;
} | {
    type: "decision.event";
    delegation_id: string | null;
    trigger_id: string | null;
    source_event_id: string | null;
    event: {
        type: "decision.completed";
        decision: {
            model: string;
            answers: Answer[];
        };
    };
} | {
    type: "decision.item.created";
    item: {
        id: string;
    } & Fields;
} | {
    type: "decision.item.deleted";
    item_id: string;
} | {
    type: "antiphon.delegation.task";
    delegation_id: string;
    text: string;
} | {
    type: "antiphon.delegation.ended";
    delegation_id: string;
    outcome: "completed" | "cancelled" | "superseded" | "failed";
} | {
    type: "antiphon.tool.call";
    delegation_id: string | null;
    call_id: string;
    name: string;
    status: "running" | "completed" | "failed";
    fault: string | null;
} | {
    type: "antiphon.speech.ended";
    outcome: "spoken" | "interrupted" | "dropped";
} | {
    type: "antiphon.speech.stopped" | "antiphon.floor.held" | "antiphon.turn.created";
} | {
    type: "antiphon.floor.released";
    reason: "released" | "timeout";
} | {
    type: "antiphon.floor.waiting";
    until_ms: number;
} | {
    type: "antiphon.call.ending";
    by: "agent" | "client";
} | {
    type: "antiphon.call.kept";
} | {
    type: "antiphon.voice.changed";
    voice: string;
} | {
    type: "antiphon.language.changed";
    language: string;
} | {
    type: "antiphon.context.compacted";
    method: "backend" | "local";
    before_chars: number;
    after_chars: number;
} | {
    type: "antiphon.session.resumable";
    session_id: string;
    token: string;
    grace_s: number;
} | {
    type: "antiphon.session.resumed";
    session_id: string;
    missed: number;
    lost: number;
    rebuilt: boolean;
    audio_format?: {
        type: string;
        rate: number;
    };
} | {
    type: "info";
    code: string;
    message: string;
} | {
    type: "error";
    error: ErrorBody;
});
export type ClientEvent = {
    event_id?: string;
} & ({
    type: `session.${Context}.append`;
    content: string;
    delegation_id: string | null;
} | {
    type: "session.update";
    session: Fields;
} | {
    type: "response.item.create" | "decision.item.create";
    item: Fields;
} | {
    type: "response.create" | "antiphon.speech.stop" | "antiphon.call.end";
} | {
    type: "decision.create";
    event_id: string;
} | {
    type: "decision.item.delete";
    item_id: string;
} | {
    type: `antiphon.delegation.${"complete" | "cancel"}`;
    delegation_id: string;
} | {
    type: `antiphon.floor.${"hold" | "release"}`;
} | {
    type: "antiphon.turn.create";
    text: string;
} | {
    type: "antiphon.voice.change";
    voice: string;
} | {
    type: "antiphon.speech.say";
    text: string;
    delegation_id?: string;
} | {
    type: `session.input_audio.${"mute" | "unmute"}` | "session.close";
});
export {};
