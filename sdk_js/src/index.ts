export type { CallEvents, CallOptions, CallState, Ending, Timing } from "./call.ts";
export { Call } from "./call.ts";
export { AntiphonError } from "./errors.ts";
export type {
  Answer,
  ClientEvent,
  CloseReason,
  Delegation,
  ErrorBody,
  ServerEvent,
  Session,
  Settings,
  TranscriptMessage,
} from "./events.ts";
export type { Levels } from "./sound.ts";
