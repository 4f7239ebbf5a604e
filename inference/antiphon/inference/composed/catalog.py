"""Which models the engine uses, and their one-time download and conversion."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import platformdirs

from antiphon.inference.delegation import examples
from antiphon.inference.engine import StartError

FOLDER_VARIABLE = "ANTIPHON_MODEL_DIR"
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
        origin = repr((_FORMAT, self.local, *fitted_to)).encode()
        name = f"{self.name.rpartition('/')[2]}-{hashlib.sha256(origin).hexdigest()[:12]}"
        return cache_folder() / name


def cache_folder() -> Path:
    return platformdirs.user_cache_path("antiphon") / "models"


def _piper(name: str) -> Source:
    file = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    return Source("piper", "rhasspy/piper-voices", file)


RECOGNISER = Source("whisper", "openai/whisper-base")
LANGUAGE_MODEL = Source("llama", "HuggingFaceTB/SmolLM2-360M-Instruct")
JUDGE = Source("bert", "sentence-transformers/all-MiniLM-L12-v2")
# The default comes first.
VOICES: dict[str, tuple[Source, Literal["feminine", "masculine"]]] = {
    "ljspeech": (_piper("ljspeech"), "feminine"),
    "john": (_piper("john"), "masculine"),
}
SOURCES = RECOGNISER, LANGUAGE_MODEL, JUDGE, *(source for source, _ in VOICES.values())


def prepare(report: Callable[[str], None], sources: Sequence[Source] = SOURCES) -> None:
    """Fetches and converts whatever is missing. With everything cached it touches no network."""
    for source in sources:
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
            f"Cannot read {source.name}: {_first_line(error)}. Replace the files in {folder}."
        ) from error


def _download(source: Source, files: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        cached = snapshot_download(source.repository, allow_patterns=files, local_files_only=True)
        if not _missing(Path(cached), files):
            return Path(cached)
    try:
        return Path(snapshot_download(source.repository, allow_patterns=files))
    except Exception as error:
        cause = _first_line(error.__cause__ or error)
        raise StartError(
            f"Cannot download {source.name} from Hugging Face ({cause}). "
            f"Check the network and try again, or set {FOLDER_VARIABLE} to a folder of models."
        ) from error


def _first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
