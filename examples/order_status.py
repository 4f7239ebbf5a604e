"""A shop's order-status agent: a tool webhook, and a call that uses it. See docs/delegation.md.

OPENAI_BASE_URL=http://127.0.0.1:8000/v1 OPENAI_API_KEY=... uv run order_status.py [question.wav]

Ask "Where is my order 52?", into the microphone or in a WAV file (24 kHz, mono, 16-bit).
"""

# /// script
# dependencies = ["openai[realtime]>=3.77", "sounddevice", "standardwebhooks"]
# ///

import base64
import json
import os
import sys
import threading
import wave
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from openai import OpenAI, OpenAIError
from standardwebhooks import Webhook, WebhookVerificationError

ORDERS = {
    ("c_81", 52): {"item": "a blue kettle", "status": "shipped", "arrives": "Friday"},
    ("c_81", 67): {"item": "two mugs", "status": "being packed", "arrives": "next Monday"},
    ("c_90", 73): {"item": "a toaster", "status": "delivered"},
}
TOOL = {
    "name": "order_status",
    "description": "Looks up where an order is and when it will arrive.",
    "parameters": {
        "type": "object",
        "properties": {"number": {"type": "integer"}},
        "required": ["number"],
    },
    "read_only": True,
}
SESSION = {
    "model": "gpt-live-1",
    "instructions": "You answer the phone for a kitchen shop, and help callers with their orders.",
    "delegation": {
        "type": "responses",
        "responses": {"model": os.environ.get("BACKEND_MODEL", "gpt-5.4-mini")},
    },
    # A real shop would put its signed-in customer here.
    "antiphon": {"events": True, "metadata": {"customer": "c_81"}},
}
AUDIO = {"samplerate": 24_000, "channels": 1, "dtype": "int16", "blocksize": 480}


class Orders(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            call = self.server.webhook.verify(body, self.headers)["data"]
        except WebhookVerificationError:
            return self.send_error(401)
        # The caller can say any number, but cannot say who they are.
        order = ORDERS.get((call["metadata"].get("customer"), call["arguments"]["number"]))
        self.send_response(200 if order else 404)
        self.end_headers()
        return self.wfile.write(json.dumps(order or "This customer has no such order.").encode())

    def log_message(self, *_):
        pass


@contextmanager
def order_tool(client):
    with ThreadingHTTPServer(("127.0.0.1", 0), Orders) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        tool = client.post("/tools", body=TOOL | {"url": url}, cast_to=object)
        try:
            server.webhook = Webhook(tool["secret"])
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield
        finally:
            client.delete(f"/tools/{tool['id']}", cast_to=object)


@contextmanager
def devices(send):
    """Yields what plays the assistant's audio."""
    import sounddevice

    try:
        microphone = sounddevice.RawInputStream(**AUDIO, callback=lambda pcm, *_: send(pcm))
    except sounddevice.PortAudioError as error:
        sys.exit(f"No microphone works ({error}). Give the path of a WAV file.")
    with microphone, sounddevice.RawOutputStream(**AUDIO) as speaker:
        yield speaker.write


@contextmanager
def recording(send):
    with wave.open(sys.argv[1]) as question:
        if question.getparams()[:3] != (1, 2, 24_000):
            sys.exit("The file must be 24 kHz, mono and 16-bit.")
        send(question.readframes(question.getnframes()))
    yield lambda pcm: None


def converse(live, from_file):
    def send(pcm):
        live.session.input_audio.append(audio=base64.b64encode(pcm).decode())

    speaker, working, silent_s = None, 0, 0
    with (recording if from_file else devices)(send) as play:
        for event in live:
            match event.type:
                case "session.output_audio.delta":
                    play(pcm := base64.b64decode(event.delta))
                    silent_s = 0 if any(pcm) or working else silent_s + len(pcm) / 48_000
                    if from_file and silent_s > (2 if speaker == "Shop" else 10):
                        return
                case "session.input_transcript.delta" | "session.output_transcript.delta":
                    who = "You" if "input" in event.type else "Shop"
                    text = event.delta if who == speaker else f"\n{who}: {event.delta.lstrip()}"
                    print(text, end="", flush=True)
                    speaker, silent_s = who, 0
                case "session.delegation.created":
                    working += 1
                case "antiphon.delegation.ended":
                    working -= 1
                case "error":
                    print(f"\n{event.error.message}", file=sys.stderr)


def main():
    client = OpenAI()
    with order_tool(client), client.live.connect() as live, suppress(KeyboardInterrupt):
        live.session.start(session=SESSION)
        if (first := live.recv()).type == "error":
            sys.exit(first.error.message)
        converse(live, from_file=len(sys.argv) > 1)
    print()


if __name__ == "__main__":
    try:
        main()
    except (OpenAIError, OSError, wave.Error) as error:
        sys.exit(str(error))
