"""Asks the question in a WAV file (24 kHz, mono, 16-bit), and prints the spoken answer.

OPENAI_BASE_URL=http://127.0.0.1:8000/v1 OPENAI_API_KEY=... python ask.py question.wav
"""

import base64
import sys
import wave

from openai import OpenAI

with wave.open(sys.argv[1]) as question, OpenAI().live.connect() as live:
    if (question.getframerate(), question.getnchannels(), question.getsampwidth()) != (24000, 1, 2):
        sys.exit("The file must be 24 kHz, mono and 16-bit.")
    # This program declines tasks at once, so it wants no "one moment" first.
    delegation = {"type": "client", "acknowledgement_delay_ms": 2000}
    live.session.start(session={"model": "gpt-live-1", "delegation": delegation})
    for event in live:
        match event.type:
            case "session.started":
                pcm = question.readframes(question.getnframes())
                live.session.input_audio.append(audio=base64.b64encode(pcm).decode())
            case "session.output_transcript.delta":
                print(event.delta, end="", flush=True)
                if event.delta.endswith((".", "?", "!")):
                    live.session.close()
            case "session.delegation.created":
                declined = "Sorry, I can't look that up."
                live.session.commentary.append(content=declined, delegation_id=event.delegation.id)
            case "error":
                sys.exit(event.error.message)
print()
