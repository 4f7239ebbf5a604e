import { AntiphonError } from "./errors.ts";
/** Returns a track that the call owns, and may mute and stop. */
export declare function openMicrophone(source?: MediaStream | MediaTrackConstraints): Promise<MediaStreamTrack>;
export declare function microphoneMissing(cause?: unknown): AntiphonError;
