"""Which pages of the attention cache belong to whom. It knows no tensors.

A session attends to its pinned prompt and to the latest frames that fit in the window beside it.
It takes pages as it grows, and gives them back as they slide out. Whole pages of a prompt are
shared between sessions that start alike, and stay cached until their room is needed.
"""

import hashlib
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from antiphon.inference.native.model.tokens import Ints

PAGE_FRAMES = 64
# A row of `spans` tells attention where one session's new frames go and what they see: the first
# one's position, how many there are, the pinned frames, the pages that have slid out, and from
# TABLE on the pages that remain. A row of zeros is padding.
START, COUNT, PINNED, SKIPPED, TABLE = range(5)


def pages_for(frames: int) -> int:
    return -(-frames // PAGE_FRAMES)


def most_pages(window_frames: int) -> int:
    """What a live session can hold: neither of its two parts need end on a page's edge."""
    return pages_for(window_frames - 2) + 2


@dataclass(eq=False)
class Span:
    """One session's part of the cache. `keys` name the whole pages that it may share."""

    pinned_frames: int
    keys: list[bytes]
    frames: int = 0
    skipped_pages: int = 0
    pages: list[int] = field(default_factory=list)


class Pages:
    def __init__(self, count: int, window_frames: int, pass_frames: int) -> None:
        """`pass_frames` is the most that one `grow` adds."""
        self._window_frames = window_frames
        self.row_width = TABLE + most_pages(window_frames) + pages_for(pass_frames)
        self._free = list(range(count))
        self._holders = Counter[int]()
        # The oldest first.
        self._cached: dict[bytes, int] = {}
        self._stale: list[int] = []

    def open(self, pinned_frames: int, public_columns: Ints) -> Span:
        chain, keys = hashlib.sha256(), []
        for end in range(PAGE_FRAMES, len(public_columns) + 1, PAGE_FRAMES):
            chain.update(public_columns[end - PAGE_FRAMES : end].tobytes())
            keys.append(chain.digest())
        return Span(pinned_frames, keys)

    def close(self, span: Span) -> None:
        for page in span.pages:
            self._release(page)
        span.pages.clear()

    def reuse(self, span: Span) -> None:
        """Skips ahead over the pages of the prompt that are cached."""
        while span.frames % PAGE_FRAMES == 0 and len(span.pages) < len(span.keys):
            key = span.keys[len(span.pages)]
            if key not in self._cached:
                return
            page = self._cached[key] = self._cached.pop(key)
            self._holders[page] += 1
            span.pages.append(page)
            span.frames += PAGE_FRAMES

    def grow(self, span: Span, frames: int) -> Ints:
        """Makes room for more frames, and returns their row of `spans`. `settle` must follow."""
        while len(span.pages) + span.skipped_pages < pages_for(span.frames + frames):
            if not self._free:
                self._release(self._cached.pop(self._idle_key()))
            span.pages.append(self._free.pop())
            self._holders[span.pages[-1]] = 1
        row = np.zeros(self.row_width, np.int32)
        row[:TABLE] = span.frames, frames, span.pinned_frames, span.skipped_pages
        row[TABLE : TABLE + len(span.pages)] = span.pages
        span.frames += frames
        return row

    def settle(self, span: Span) -> None:
        """Once new frames are written: caches the prompt's, and lets go of what has slid out."""
        for key, page in zip(span.keys[: span.frames // PAGE_FRAMES], span.pages, strict=False):
            if key not in self._cached:
                self._cached[key] = page
                self._holders[page] += 1
        kept = pages_for(span.pinned_frames)
        oldest_frame = span.frames + 1 - (self._window_frames - span.pinned_frames)
        while kept + span.skipped_pages < oldest_frame // PAGE_FRAMES:
            self._release(span.pages.pop(kept))
            span.skipped_pages += 1

    def take_stale(self) -> list[int]:
        """The pages let go since the last call. Wipe them before the next write."""
        stale, self._stale = self._stale, []
        return stale

    def _idle_key(self) -> bytes:
        return next(key for key, page in self._cached.items() if self._holders[page] == 1)

    def _release(self, page: int) -> None:
        self._holders[page] -= 1
        if not self._holders[page]:
            del self._holders[page]
            self._free.append(page)
            self._stale.append(page)
