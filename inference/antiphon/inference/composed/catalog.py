"""Which models the engine uses, and their one-time download and conversion."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import platformdirs

from antiphon.inference.delegation import examples
from antiphon.inference.engine import StartError
from antiphon.inference.link.languages import NAMES, code_of, normal_tag

FOLDER_VARIABLE = "ANTIPHON_MODEL_DIR"
LANGUAGE_MODEL_VARIABLE, URL_VARIABLE = "ANTIPHON_LANGUAGE_MODEL", "ANTIPHON_LANGUAGE_MODEL_URL"
VOICES_VARIABLE = "ANTIPHON_VOICES"
_DEFAULT_VOICES = "en_US-ljspeech-medium:feminine,en_US-john-medium:masculine"
FLUENT_VARIABLE = "ANTIPHON_LANGUAGE_MODEL_SPEAKS"
_PIPER_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(\w+)")
_VOICE = re.compile(r"(\S+) *: *(feminine|masculine)")
# Raise this when a converter's output changes.
_FORMAT = 1


@dataclass(frozen=True)
class Source:
    """A model on Hugging Face: a whole repository, or one Piper voice in it."""

    kind: Literal["whisper", "llama", "piper", "bert", "moshi"]
    repository: str
    file: str = ""

    @property
    def name(self) -> str:
        return Path(self.file).stem or self.repository

    @property
    def local(self) -> Path | None:
        """Where the operator's own copy should be, if they gave a folder."""
        folder = os.environ.get(FOLDER_VARIABLE, "").strip()
        return Path(folder).expanduser().absolute() / self.repository if folder else None

    @property
    def converted(self) -> Path:
        fitted_to = [examples.fingerprint()] if self.kind == "bert" else []
        origin = repr((_FORMAT, self.repository, self.local, *fitted_to)).encode()
        name = f"{self.name.rpartition('/')[2]}-{hashlib.sha256(origin).hexdigest()[:12]}"
        return cache_folder() / name


def cache_folder() -> Path:
    return platformdirs.user_cache_path("antiphon") / "models"


def _setting(variable: str, default: str = "") -> str:
    return os.environ.get(variable, "").strip() or default


DEFAULT_LANGUAGE_MODEL = Source("llama", "HuggingFaceTB/SmolLM2-360M-Instruct")
LANGUAGE_MODEL = Source("llama", _setting(LANGUAGE_MODEL_VARIABLE, DEFAULT_LANGUAGE_MODEL.name))
LANGUAGE_MODEL_URL = _setting(URL_VARIABLE)
RECOGNISER = Source("whisper", _setting("ANTIPHON_RECOGNISER", "openai/whisper-base"))
JUDGE = Source("bert", "sentence-transformers/all-MiniLM-L12-v2")


def fluent_languages() -> frozenset[str]:
    """Those in which the language model may write replies. English is always one."""
    items = _setting(FLUENT_VARIABLE, "en").strip(",").split(",")
    codes = {code_of(normal_tag(item) or "") for item in items}
    if not codes <= NAMES.keys():
        raise StartError(f"{FLUENT_VARIABLE} must list languages out of {','.join(NAMES)}.")
    return frozenset({"en", *codes})


def piper_source(key: str) -> Source | None:
    """Where the voice of a name such as `es_ES-davefx-medium` is published."""
    if not (match := _PIPER_NAME.fullmatch(key)):
        return None
    locale, code, name, quality = match.groups()
    return Source("piper", "rhasspy/piper-voices", f"{code}/{locale}/{name}/{quality}/{key}.onnx")


def voices() -> dict[str, tuple[Source, Literal["feminine", "masculine"]]]:
    """The default comes first."""
    chosen: dict[str, tuple[Source, Literal["feminine", "masculine"]]] = {}
    for item in _setting(VOICES_VARIABLE, _DEFAULT_VOICES).strip(",").split(","):
        match = _VOICE.fullmatch(item.strip())
        if not (match and (source := piper_source(match[1]))):
            raise StartError(f"{VOICES_VARIABLE} must list Piper voices as in {_DEFAULT_VOICES}.")
        name, register = source.name.split("-")[1], match[2]
        chosen[name] = source, "feminine" if register == "feminine" else "masculine"
    return chosen


def prepare(report: Callable[[str], None], sources: Sequence[Source] = ()) -> None:
    """Fetches and converts whatever is missing. With everything cached it touches no network."""
    written = [] if LANGUAGE_MODEL_URL else [LANGUAGE_MODEL]
    for source in sources or [RECOGNISER, *written, JUDGE, *(s for s, _ in voices().values())]:
        if not source.converted.exists():
            report(f"Preparing {source.name}. This is done once.")
            _convert(source)


def fetch(source: Source, files: Sequence[str] = ()) -> Path:
    """The folder of the model as it was published, with `files` or else its converter's in it."""
    files = list(files or _converter(source)[1])
    if not (folder := source.local):
        return _download(source, files)
    if missing := _missing(folder, files):
        raise StartError(
            f"{missing} is missing. Copy it from {source.repository}, "
            f"or unset {FOLDER_VARIABLE} to download it."
        )
    return folder


def _missing(folder: Path, files: Sequence[str]) -> Path | None:
    return next((folder / name for name in files if not any(folder.glob(name))), None)


def _converter(source: Source) -> tuple[Callable[[Path, Path], None], list[str]]:
    # Imported late, since a normal start needs none of this.
    from antiphon.inference.composed.convert import bert, llama, piper, whisper

    return {
        "whisper": (whisper.convert, whisper.FILES),
        "llama": (llama.convert, llama.FILES),
        "bert": (bert.convert, bert.FILES),
        "piper": (piper.convert, [source.file, f"{source.file}.json"]),
    }[source.kind]


def _convert(source: Source) -> None:
    convert, folder = _converter(source)[0], fetch(source)
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        # A conversion that is cut short leaves nothing that looks finished.
        with tempfile.TemporaryDirectory(dir=cache_folder(), prefix="partial-") as scratch:
            (target := Path(scratch, "model")).mkdir()
            convert(folder / source.file, target)
            if not source.converted.exists():  # Another server may have been first.
                target.rename(source.converted)
    except OSError as error:
        raise StartError(
            f"Cannot write to {cache_folder()}: {error.strerror}. Make room."
        ) from error
    except Exception as error:
        raise StartError(
            f"Cannot read {source.name}: {first_line(error)}. Replace the files in {folder}."
        ) from error


def _download(source: Source, files: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        cached = snapshot_download(source.repository, allow_patterns=files, local_files_only=True)
        if not _missing(Path(cached), files):
            return Path(cached)
    try:
        folder = Path(snapshot_download(source.repository, allow_patterns=files))
    except Exception as error:
        cause = first_line(error.__cause__ or error)
        raise StartError(
            f"Cannot download {source.name} from Hugging Face ({cause}). "
            f"Check the network and try again, or set {FOLDER_VARIABLE} to a folder of models."
        ) from error
    # One repository holds all the voices, so a wrong name is no error to the hub.
    if source.kind == "piper" and _missing(folder, files):
        raise StartError(f"{source.repository} has no voice {source.name}. Check the name.")
    return folder


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
