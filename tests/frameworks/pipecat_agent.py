"""A stock Pipecat pipeline. Arguments: the base URL, the key, and perhaps a backend's URL.

With a backend of its own it uses client delegation, and otherwise Responses delegation.
"""

import asyncio
import sys

import pipes
from pipecat.frames.frames import InputAudioRawFrame, LLMRunFrame, OutputAudioRawFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.llm_service import FunctionCallParams
from pipecat.services.openai.live.llm import OpenAILiveLLMService
from pipecat.services.openai.responses.llm import OpenAIResponsesHttpLLMService
from pipecat.workers.llm.backend_llm_worker import BackendLLMWorker
from pipecat.workers.runner import WorkerRunner


async def order_status(params: FunctionCallParams, number: str):
    """Looks up where an order is and when it will arrive.

    Args:
        number: The order's number.
    """
    await params.result_callback(pipes.look_up(number))


class Speaker(FrameProcessor):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, OutputAudioRawFrame):
            pipes.play(frame.audio)
        else:
            await self.push_frame(frame, direction)


async def main(base_url, key, backend_url=None):
    context = LLMContext([{"role": "developer", "content": pipes.GREETING}])
    settings = OpenAIResponsesHttpLLMService.Settings(model="gpt-5.4-mini")
    if backend_url:
        model = OpenAIResponsesHttpLLMService(api_key="x", base_url=backend_url, settings=settings)
        backend = BackendLLMWorker(llm=model, context=LLMContext(tools=[order_status]))
        delegation = OpenAILiveLLMService.ClientDelegation(backend)
    else:
        context.set_tools([order_status])
        delegation = OpenAILiveLLMService.ResponsesDelegation(settings)
    llm = OpenAILiveLLMService(
        api_key=key,
        base_url=f"{base_url.replace('http', 'ws', 1)}/live/sessions",
        settings=OpenAILiveLLMService.Settings(system_instruction=pipes.INSTRUCTIONS),
        delegation=delegation,
    )
    user, assistant = LLMContextAggregatorPair(context)
    params = PipelineParams(audio_in_sample_rate=pipes.RATE_HZ)
    worker = PipelineWorker(Pipeline([user, llm, Speaker(), assistant]), params=params)

    @user.event_handler("on_user_turn_stopped")
    async def heard(_, strategy, message):
        pipes.report("turn", role="user", text=message.content)

    @assistant.event_handler("on_assistant_turn_stopped")
    async def said(_, message):
        pipes.report("turn", role="assistant", text=message.content)

    @worker.event_handler("on_pipeline_error")
    async def failed(_, frame):
        pipes.report("error", message=frame.error)

    @llm.event_handler("on_session_started")
    async def started(*_):
        pipes.report("ready")

    async def listen():
        await worker.queue_frame(LLMRunFrame())
        async for pcm in pipes.microphone():
            await worker.queue_frame(InputAudioRawFrame(pcm, pipes.RATE_HZ, 1))
        await worker.stop_when_done()

    runner = WorkerRunner()
    await runner.add_workers(worker)
    await asyncio.gather(runner.run(), listen())


asyncio.run(main(*sys.argv[1:]))
