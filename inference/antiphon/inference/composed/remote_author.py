"""Has replies written by any server that speaks OpenAI's chat completions, such as vLLM."""

import asyncio
import json
import logging
import os
from concurrent.futures import Future

import httpx2

from antiphon.inference.composed.author import MOST_REPLY_TOKENS, Draft
from antiphon.inference.composed.catalog import (
    LANGUAGE_MODEL_VARIABLE,
    URL_VARIABLE,
    fluent_languages,
)
from antiphon.inference.composed.cues import Ending
from antiphon.inference.composed.dialogue import Prompt
from antiphon.inference.composed.models.chat import Chat
from antiphon.inference.composed.models.runtime import Steps
from antiphon.inference.delegation.phrases import Phrases
from antiphon.inference.delegation.wording import language_of
from antiphon.inference.engine import StartError
from antiphon.inference.threads import start_vital

log = logging.getLogger(__name__)

KEY_VARIABLE = "ANTIPHON_LANGUAGE_MODEL_KEY"
_STALL_S = 10
_MOST_CHARS = 8 * MOST_REPLY_TOKENS
_FAULTS = httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError, AttributeError


class RemoteAuthor:
    """One serves all of a worker's sessions. `chat` only counts their tokens and parts messages."""

    def __init__(self, url: str, model: str, chat: Chat) -> None:
        self.chat, self._url, self._model = chat, f"{url.rstrip('/')}/chat/completions", model
        key = os.environ.get(KEY_VARIABLE, "").strip()
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._client = httpx2.AsyncClient(
            headers=headers, timeout=_STALL_S, limits=httpx2.Limits(max_connections=None)
        )
        self._loop = asyncio.new_event_loop()
        start_vital("author", self._loop.run_forever)
        try:
            self.request([("user", "Hello.")], [], 1).result()
        except _FAULTS as error:
            raise StartError(
                f"The language model's server {_cause(error)}. "
                f"Check {URL_VARIABLE}, {LANGUAGE_MODEL_VARIABLE} and {KEY_VARIABLE}."
            ) from error

    def read_ahead(self, tokens: list[int]) -> Steps[object]:
        """The server's own prefix cache is filled by the drafts."""
        yield from ()
        return None

    def draft(self, prompt: Prompt) -> Draft:
        return _RemoteDraft(self, prompt)

    def request(
        self, messages: list[tuple[str, str]], pieces: list[str], most_tokens: int
    ) -> Future[None]:
        """Appends the reply to `pieces` as it comes. Cancelling it stops the server's work too."""
        body = {"model": self._model, "messages": _alternating(messages), "stream": True}
        stream = self._stream(body | {"max_tokens": most_tokens}, pieces)
        return asyncio.run_coroutine_threadsafe(stream, self._loop)

    async def _stream(self, body: object, pieces: list[str]) -> None:
        async with self._client.stream("POST", self._url, json=body) as response:
            response.raise_for_status()
            async for event in httpx2.EventSource(response):
                if event.data == "[DONE]" or sum(map(len, pieces)) > _MOST_CHARS:
                    return
                texts = (
                    choice["delta"].get("content") for choice in json.loads(event.data)["choices"]
                )
                pieces.extend(map(str, filter(None, texts)))


class _RemoteDraft:
    far_behind = False

    def __init__(self, author: RemoteAuthor, prompt: Prompt) -> None:
        self._author, self._prompt = author, prompt
        self._pieces: list[str] = []
        self._taken = 0
        self._request: Future[None] | None = None
        self._cancelled = False

    @property
    def stalled(self) -> bool:
        return bool(self._request and not self._request.done()) and self._taken == len(self._pieces)

    def read(self) -> Steps[Ending | None]:
        yield from ()
        tokens, turn = self._prompt.tokens, self._prompt.turn
        text = self._author.chat.decode(tokens[turn.start : turn.stop])
        return Ending.by_punctuation(text, trusted=True) if turn else None

    def write(self) -> tuple[str, bool]:
        if self._prompt.begun:
            # Chat completions have no standard way to go on with a message.
            return "", True
        if self._request is None:
            messages = self._author.chat.messages(self._prompt.tokens)
            self._request = self._author.request(messages, self._pieces, MOST_REPLY_TOKENS)
        if self._cancelled:
            self._request.cancel()
            return "", True
        done, self._taken = self._request.done(), len(self._pieces)
        text = "".join(self._pieces[: self._taken])
        if done and not self._request.cancelled() and (fault := self._request.exception()):
            # The call goes on, since the next turn may well work.
            log.warning("The language model's server %s", _cause(fault))
            text = f"{text}\n{self._apology()}"
        return text, done

    def _apology(self) -> str:
        tokens, turn, phrases = self._prompt.tokens, self._prompt.turn, Phrases()
        asked = self._author.chat.decode(tokens[turn.start : turn.stop])
        phrases.language = language_of(asked, sorted(fluent_languages()), "en")
        return phrases.next("failed", 0)

    def cancel(self) -> None:
        self._cancelled = True
        if self._request:
            self._request.cancel()


def _alternating(messages: list[tuple[str, str]]) -> list[dict[str, str]]:
    """Many chat templates take one system message, then the user and the assistant by turns."""
    result: list[dict[str, str]] = []
    for role, text in messages:
        if role == "system" and result and result[-1]["role"] != "system":
            role, text = "user", f"[Note] {text}"
        if role == "assistant" and all(message["role"] == "system" for message in result):
            result.append({"role": "user", "content": "[The call begins.]"})
        if result and result[-1]["role"] == role:
            result[-1]["content"] += f"\n{text}"
        else:
            result.append({"role": role, "content": text})
    return result


def _cause(fault: BaseException) -> str:
    """Neither the URL nor the reply, which may hold a key or the caller's words."""
    if isinstance(fault, httpx2.HTTPStatusError):
        return f"answered {fault.response.status_code}"
    return f"gave no usable answer ({type(fault).__name__})"
