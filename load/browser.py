"""Headless Chromium, with a recording for its microphone.

async with chromium(speak("Hello."), sped=True, snap=True) as browser:
    page = await browser.new_page()
"""

import shutil
import tempfile
import wave
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
from playwright.async_api import Browser, async_playwright

from antiphon.api.cli.talk.audio import RATE_HZ, read_audio
from antiphon.inference.link.pcm import to_pcm
from load.signals import Clip

_NO_BACKGROUND_NETWORKING = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
)
# Each of these would call out, or multicast on the local network.
_NETWORK_FEATURES = (
    "AutofillServerCommunication",
    "DialMediaRouteProvider",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "Translate",
    "WebRtcHideLocalIpsWithMdns",
)


class BrowserMissingError(Exception):
    pass


def write_wav(path: Path, source: Path | Clip, lead_ms: float = 0) -> Path:
    """Saves a recording after `lead_ms` of silence."""
    samples = source.samples if isinstance(source, Clip) else read_audio(source)
    # At a file's end Chromium repeats the last block for ever, which would be a buzz.
    samples = np.pad(samples, (round(lead_ms * RATE_HZ / 1000), RATE_HZ // 2))
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
        file.writeframes(to_pcm(samples))
    return path


@asynccontextmanager
async def chromium(
    microphone: Path | Clip | None = None,
    *,
    lead_ms: float = 0,
    sped: bool = False,
    snap: bool = False,
    post_quantum: bool = True,
    allow_microphone: bool = True,
    args: Sequence[str] = (),
) -> AsyncIterator[Browser]:
    """Launches the `chromium` on PATH.

    `microphone` is an audio file or a clip. It plays once, after `lead_ms`, each time that a page
    opens the microphone, and silence follows. Without one, the microphone beeps.
    `sped` and `snap` turn on the field trials of WARP.
    """
    if not (program := shutil.which("chromium")):
        raise BrowserMissingError("chromium is not on PATH")
    trials = {"WebRTC-IceHandshakeDtls": sped, "WebRTC-Sctp-Snap": snap}
    disabled = [*_NETWORK_FEATURES, *([] if post_quantum else ["WebRtcPqcForDtls"])]
    flags = [
        *_NO_BACKGROUND_NETWORKING,
        f"--disable-features={','.join(disabled)}",
        "--force-fieldtrials=" + "".join(f"{name}/Enabled/" for name, on in trials.items() if on),
        # Or pages are drawn through a software GPU, which takes a core from the server.
        "--disable-gpu",
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream" + ("" if allow_microphone else "=deny"),
    ]
    with tempfile.TemporaryDirectory(prefix="antiphon-browser-") as folder:
        if microphone:
            path = write_wav(Path(folder, "microphone.wav"), microphone, lead_ms)
            flags.append(f"--use-file-for-fake-audio-capture={path}%noloop")
        async with (
            async_playwright() as playwright,
            await playwright.chromium.launch(executable_path=program, args=[*flags, *args]) as app,
        ):
            yield app
