"""The voices that an operator has added, each converted into a folder of its own."""

import json
import os
import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import platformdirs

from antiphon.inference.composed import catalog
from antiphon.inference.engine import StartError
from antiphon.inference.link.languages import NAMES, code_of, normal_tag
from antiphon.inference.link.messages import Register, VoiceFacts

FOLDER_VARIABLE = "ANTIPHON_VOICE_DIR"
_FACTS_FILE, _CARD_FILE = "voice.json", "MODEL_CARD"
_NAME = re.compile(r"\w[\w-]{0,63}")
_CARD_LICENCE = re.compile(r"^\W*Licen[sc]e: *(\S.*)", re.MULTILINE)
# Their data is in the public domain. That of others has terms of its own, some non-commercial.
_FREE_OF_TERMS = "en_US-ljspeech-medium", "en_US-john-medium"


@dataclass(frozen=True, slots=True)
class Stocked:
    """A voice on this machine. OpenAI's names map only to a `standard` one."""

    folder: Path
    facts: VoiceFacts
    standard: bool = False


def folder() -> Path:
    chosen = os.environ.get(FOLDER_VARIABLE, "").strip()
    return (
        Path(chosen).expanduser() if chosen else platformdirs.user_data_path("antiphon") / "voices"
    )


def stock() -> dict[str, Stocked]:
    """Every voice by its name, the default first."""
    voices: dict[str, Stocked] = {}
    for name, (source, register) in catalog.voices().items():
        language = _language(source.name.partition("-")[0], source.name)
        first = next((voice.facts.language for voice in voices.values()), language)
        facts = VoiceFacts(language, _published_licence(source, None), register)
        voices[name] = Stocked(source.converted, facts, code_of(language) == code_of(first))
    for path in sorted(folder().glob(f"[!.]*/{_FACTS_FILE}")):
        try:
            facts = msgspec.convert(json.loads(path.read_bytes()), _Stored).facts
        except (OSError, ValueError) as error:
            raise StartError(f"Cannot read {path}: {error}. Remove that voice.") from error
        voices.setdefault(path.parent.name, Stocked(path.parent, facts))
    return voices


class _Stored(msgspec.Struct):
    """By name, where the link's record goes by position, so that later versions can read it."""

    language: str
    licence: str | None
    register: Register | None

    @property
    def facts(self) -> VoiceFacts:
        return VoiceFacts(self.language, self.licence, self.register)


def install(
    wanted: str,
    name: str | None = None,
    licence: str | None = None,
    register: Register | None = None,
    language: str | None = None,
) -> tuple[str, VoiceFacts]:
    """`wanted` is a Piper voice's name, or the path of an `.onnx` file."""
    source = None if wanted.endswith(".onnx") else catalog.piper_source(wanted)
    if not source and not wanted.endswith(".onnx"):
        raise StartError(
            f"'{wanted}' is neither a Piper voice's name, such as es_ES-davefx-medium, "
            "nor an .onnx file."
        )
    stem = Path(wanted).name.removesuffix(".onnx")
    name = name or (stem.split("-")[1] if catalog.piper_source(stem) else stem)
    if not _NAME.fullmatch(name):
        raise StartError(
            f"'{name}' cannot name a voice. Give a --name of letters, digits, - and _."
        )
    if name in stock():
        raise StartError(f"There is a voice '{name}' already. Remove it, or give another --name.")
    if source:
        _language(language or stem.partition("-")[0], wanted)  # Before a download.
        model = catalog.fetch(source) / source.file
        with suppress(StartError):
            catalog.fetch(source, [str(Path(source.file).with_name(_CARD_FILE))])
        licence = licence or _published_licence(source, _card_licence(model))
    else:
        model = Path(wanted).expanduser()
        licence = licence or _card_licence(model)
    stored = _Stored(_language(language or _declared_language(model), wanted), licence, register)
    _convert(model, folder() / name, stored)
    return name, stored.facts


def remove(name: str) -> None:
    if not (_NAME.fullmatch(name) and (folder() / name / _FACTS_FILE).exists()):
        hint = f" It comes from {catalog.VOICES_VARIABLE}." if name in catalog.voices() else ""
        raise StartError(f"No voice '{name}' is installed in {folder()}.{hint}")
    shutil.rmtree(folder() / name)


def _language(text: str, voice: str) -> str:
    if (tag := normal_tag(text)) is None or code_of(tag) not in NAMES:
        raise StartError(f"The language of {voice} is '{text}', and not one of {', '.join(NAMES)}.")
    return tag


def _declared_language(model: Path) -> str:
    path = Path(f"{model}.json")
    try:
        config = json.loads(path.read_bytes())
        return str(config.get("language", {}).get("code") or config["espeak"]["voice"])
    except FileNotFoundError:
        missing = path if model.exists() else model
        raise StartError(f"{missing} is missing. A voice is an .onnx and its .onnx.json.") from None
    except (ValueError, LookupError, AttributeError, TypeError) as error:
        raise StartError(f"{path} is not a Piper voice's configuration.") from error


def _card_licence(model: Path) -> str | None:
    card = model.with_name(_CARD_FILE)
    match = card.exists() and _CARD_LICENCE.search(card.read_text(errors="replace"))
    return match[1].strip() if match else None


def _published_licence(source: catalog.Source, of_data: str | None) -> str:
    if source.name in _FREE_OF_TERMS:
        return "MIT"
    return f"MIT; training data: {of_data or f'see its {_CARD_FILE}'}"


def _convert(model: Path, target: Path, stored: _Stored) -> None:
    # Imported late, since listing voices needs neither.
    from antiphon.inference.composed.convert import piper
    from antiphon.inference.composed.models.voice import Voice

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as scratch:
        (made := Path(scratch, "voice")).mkdir()
        try:
            piper.convert(model, made)
            Voice(made)  # It speaks a sentence as it loads.
        except OSError:
            raise
        except Exception as error:
            cause = catalog.first_line(error)
            raise StartError(f"{model} does not work as a Piper voice: {cause}.") from error
        (made / _FACTS_FILE).write_bytes(msgspec.json.encode(stored))
        made.rename(target)
