"""`antiphon talk`: a terminal client with live captions."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--input", type=Path, metavar="FILE", help="speak this audio file, not the microphone")
    add("--output", type=Path, metavar="FILE", help="write the assistant's audio to this WAV file")
    add("--model", default="gpt-live-1", help="default: the server's default engine")
    add("--voice", help="the assistant's voice")
    add("--instructions", metavar="TEXT", help="how the assistant should behave")
    add("--backend-model", metavar="NAME", help="hand tasks to this model; default: decline them")
    add("--url", help="a server such as https://host/v1; default: the one on this machine")
    add("--key", help="the API key; with --url, the default is $ANTIPHON_API_KEY")


def run(args: Namespace) -> int:
    # Imported here, so that the other commands start without the audio libraries.
    from antiphon.api.cli.talk.command import talk

    return talk(args)
