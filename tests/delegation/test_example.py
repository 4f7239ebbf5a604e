import json
import os
import subprocess
import sys
import wave
from pathlib import Path

from antiphon.inference.link.pcm import to_pcm
from load.voices import speak
from tests.api.client import rest
from tests.backend import call, say

EXAMPLE = Path(__file__).parents[2] / "examples/order_status.py"


def test_the_order_status_agent_tells_of_its_customers_orders_alone(server, backend, tmp_path):
    def script(request):
        if not request.outputs:
            return [call("order_status", number=52), call("order_status", number=73)]
        return [say(f"It arrives on {json.loads(request.outputs[0])['arrives']}.")]

    backend.script = script
    with wave.open(str(path := tmp_path / "question.wav"), "wb") as file:
        file.setparams((1, 2, 24000, 0, "NONE", ""))
        file.writeframes(to_pcm(speak("Where is my order 52?", "kristin").samples))
    env = os.environ | {"OPENAI_BASE_URL": server.base_url, "OPENAI_API_KEY": server.key}
    printed = subprocess.check_output(
        [sys.executable, EXAMPLE, path], env=env, text=True, timeout=90
    )
    assert "It arrives on Friday." in printed
    assert "no such order" in backend.requests[-1].outputs[1]
    assert rest(server, "/v1/tools").json()["data"] == []
