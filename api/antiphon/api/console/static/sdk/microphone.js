import { AntiphonError } from "./errors.js";
const VOICE = {
    channelCount: 1,
    echoCancellation: true,
    noiseSuppression: true,
    autoGainControl: true,
};
/** Returns a track that the call owns, and may mute and stop. */
export async function openMicrophone(source = {}) {
    const track = source instanceof MediaStream ? source.getAudioTracks()[0]?.clone() : await ask(source);
    if (track?.readyState !== "live")
        throw microphoneMissing();
    return track;
}
export function microphoneMissing(cause) {
    const message = "No microphone was found. Connect one, then try again.";
    return new AntiphonError("microphone_missing", message, { cause });
}
async function ask(constraints) {
    if (!isSecureContext) {
        throw new AntiphonError("insecure_page", "Browsers allow a microphone only on secure pages. Open this one over HTTPS, or at localhost.");
    }
    try {
        const audio = { ...VOICE, ...constraints };
        return (await navigator.mediaDevices.getUserMedia({ audio })).getAudioTracks()[0];
    }
    catch (cause) {
        throw explain(cause);
    }
}
function explain(cause) {
    switch (cause.name) {
        case "NotAllowedError":
        case "SecurityError":
            return new AntiphonError("microphone_denied", "The microphone is blocked. Allow it in this site's settings, beside the address bar, " +
                "and in your system's privacy settings. Then try again.", { cause });
        case "NotFoundError":
        case "OverconstrainedError":
            return microphoneMissing(cause);
        default:
            return new AntiphonError("microphone_unavailable", "The microphone would not start. Close any other program that uses it, then try again.", { cause });
    }
}
