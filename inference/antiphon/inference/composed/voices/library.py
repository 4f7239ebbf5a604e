"""A worker's voices. All but the standard ones load when a call wants them, on their own thread."""

import logging
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from weakref import WeakValueDictionary

from antiphon.inference.composed.models.accents import ACCENTS
from antiphon.inference.composed.models.voice import Voice
from antiphon.inference.composed.voices.installed import Stocked
from antiphon.inference.engine import SetupError
from antiphon.inference.link.languages import NAMES, code_of

log = logging.getLogger(__name__)

# Any other leaves memory with its last call.
_KEPT_AFTER_USE = 1


class Library:
    def __init__(self, stock: Mapping[str, Stocked], load: Callable[[Path], Voice] = Voice) -> None:
        self._stock, self._load = stock, load
        self.facts = {name: voice.facts for name, voice in stock.items()}
        self.registers = {n: v.facts.register if v.standard else None for n, v in stock.items()}
        self.standard = {
            name: load(voice.folder) for name, voice in stock.items() if voice.standard
        }
        own = {code_of(facts.language) for facts in self.facts.values()}
        accented = {spoken for spoken, by in ACCENTS if by in own}
        self.languages = [code for code in NAMES if code in own | accented]
        self._warned_of = {"en"}
        self._loader = ThreadPoolExecutor(1, "voices")
        self._loads = WeakValueDictionary[str, Future[Voice]]()
        self._recent = deque[Future[Voice]](maxlen=_KEPT_AFTER_USE)

    def check(self, name: str, param: str = "voice") -> None:
        if name not in self._stock:
            raise SetupError(param, f"The installed voices are {', '.join(self._stock)}.")

    def get(self, name: str) -> Future[Voice]:
        """Returns at once. The voice stays loaded while the result is held."""
        if name in self.standard:
            (loaded := Future[Voice]()).set_result(self.standard[name])
            return loaded
        if (loading := self._loads.get(name)) is None:
            self._loads[name] = loading = self._loader.submit(self._load_or_default, name)
            self._recent.append(loading)
        return loading

    def choose(self, tag: str, like: str) -> str:
        """The voice for a language, in a call whose own voice is `like`."""
        own = self.facts[like]
        if code_of(own.language) == code_of(tag):
            return like
        native = [n for n, facts in self.facts.items() if code_of(facts.language) == code_of(tag)]
        able = [n for n, f in self.facts.items() if (code_of(tag), code_of(f.language)) in ACCENTS]

        def fit(name: str) -> tuple[bool, ...]:
            facts = self.facts[name]
            return name == like, facts.language == tag, facts.register == own.register

        if not native and code_of(tag) not in self._warned_of:
            self._warned_of.add(code_of(tag))
            log.warning(
                "No %s voice is installed, so it is spoken with a heavy accent. "
                "Add one with `antiphon voices install`.",
                NAMES.get(code_of(tag), tag),
            )
        return max(native or able, key=fit, default=like)

    def _load_or_default(self, name: str) -> Voice:
        try:
            return self._load(self._stock[name].folder)
        except Exception:
            log.exception("The voice %s did not load, so the default speaks for it", name)
            return next(iter(self.standard.values()))
