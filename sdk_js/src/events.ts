/** The protocol's events, with the fields that a page is likely to use. */

export interface Session {
  id: string;
  model: string;
  expires_at: number;
  audio?: { format?: { type: string; rate: number } };
}

export interface ErrorBody {
  type: string;
  code?: string | null;
  message: string;
  param?: string | null;
  client_event_id?: string;
}

export type CloseReason = "close_requested" | "expired" | "remote_hangup" | "connection_lost";

type Context = "instructions" | "thinking" | "commentary";
type Span = { start_ms: number; end_ms: number };
type Usage = { usage: { seconds: number } };

export type ServerEvent = { event_id: string; client_event_id?: string } & (
  | { type: "session.started" | "session.updated"; session: Session }
  | ({ type: "session.closed"; reason: CloseReason; session: Session } & Usage)
  | ({ type: "session.usage.updated" } & Usage)
  | ({ type: `session.${"input" | "output"}_transcript.delta`; delta: string } & Span)
  | ({ type: `session.${Context}.appended` } & Span)
  | { type: `session.input_audio.${"muted" | "unmuted"}` | "session.paused" | "session.resumed" }
  | { type: "antiphon.reply.timing"; start_ms: number; stages_ms: Record<string, number> }
  | { type: "info"; code: string; message: string }
  | { type: "error"; error: ErrorBody }
);

export type ClientEvent = { event_id?: string } & (
  | { type: `session.${Context}.append`; content: string; delegation_id: string | null }
  | { type: "session.update"; session: Record<string, unknown> }
  | { type: `session.input_audio.${"mute" | "unmute"}` | "session.close" }
);
