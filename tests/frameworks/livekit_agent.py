"""A stock LiveKit agent. Arguments: the base URL and the key."""

import asyncio
import logging
import sys

import pipes
from livekit import rtc
from livekit.agents import Agent, AgentSession, function_tool
from livekit.agents.utils import http_context
from livekit.agents.voice import io
from livekit.plugins.openai.realtime import GPTLiveModel


@function_tool
async def order_status(number: str):
    """Looks up where an order is and when it will arrive."""
    return pipes.look_up(number)


class Microphone(io.AudioInput):
    def __init__(self):
        super().__init__(label="pipe")
        self.frames = asyncio.Queue()

    async def __anext__(self):
        pcm = await self.frames.get()
        return rtc.AudioFrame(pcm, pipes.RATE_HZ, 1, len(pcm) // 2)


class Speaker(io.AudioOutput):
    def __init__(self):
        super().__init__(label="pipe", capabilities=io.AudioOutputCapabilities(pause=False))
        self._played_s = 0

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        self._played_s += frame.duration
        pipes.play(frame.data.tobytes())

    def flush(self):
        super().flush()
        self._finish(interrupted=False)

    def clear_buffer(self):
        self._finish(interrupted=True)

    def _finish(self, interrupted):
        if self._played_s:
            self.on_playback_finished(playback_position=self._played_s, interrupted=interrupted)
            self._played_s = 0


class Errors(logging.Handler):
    def emit(self, record):
        pipes.report("error", message=record.getMessage())


async def main(base_url, key):
    logging.basicConfig()
    logging.getLogger("livekit").addHandler(Errors(logging.ERROR))
    async with http_context.open():
        session = AgentSession(llm=GPTLiveModel(base_url=base_url, api_key=key))
        session.input.audio, session.output.audio = (microphone := Microphone()), Speaker()

        @session.on("conversation_item_added")
        def note(event):
            if event.item.type == "message":
                pipes.report("turn", role=event.item.role, text=event.item.text_content)

        await session.start(Agent(instructions=pipes.INSTRUCTIONS, tools=[order_status]))
        session.generate_reply(instructions=pipes.GREETING)
        pipes.report("ready")
        async for pcm in pipes.microphone():
            microphone.frames.put_nowait(pcm)
        await session.aclose()


asyncio.run(main(*sys.argv[1:]))
