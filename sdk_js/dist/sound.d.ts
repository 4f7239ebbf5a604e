export interface Levels {
    input: number;
    output: number;
}
/** A call's microphone, speaker and meters. */
export declare class Sound {
    #private;
    readonly microphone: MediaStreamTrack;
    constructor(microphone: MediaStreamTrack);
    get levels(): Levels;
    /** Plays a peer's track. It rejects only if the browser forbids that. */
    play(track: MediaStreamTrack): Promise<void>;
    /** A node that posts the microphone's samples to its port, and plays those posted to it. */
    openDuplex(): Promise<AudioWorkletNode>;
    closeDuplex(node: AudioWorkletNode): void;
    close(): void;
}
