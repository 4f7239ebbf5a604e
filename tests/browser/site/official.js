/** A call through the `openai` package's WebRTC helper. The test's `exchangeSdp` is the backend. */

import { OpenAILiveWebRTC } from "/openai/live/webrtc.mjs";

export async function connect(kinds) {
  const live = new OpenAILiveWebRTC({ iceServers: [] });
  const { peerConnection } = live;
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true, video: true });
  for (const kind of kinds) {
    peerConnection.addTrack(
      stream.getTracks().find((track) => track.kind === kind),
      stream,
    );
  }
  const speaker = new Audio();
  peerConnection.ontrack = ({ track }) => {
    speaker.srcObject = new MediaStream([track]);
    speaker.play();
  };
  live.onEvent((event) => seen.events.push(event));
  // So that the harness's `stats` reads this connection.
  window.call = live;
  await live.connect({ exchangeSdp: (sdp) => window.exchangeSdp(sdp) });
}
