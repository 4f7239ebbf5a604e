"""The 17 tokens of an 80 ms frame: text, the assistant's 8 codes, and the caller's 8.

They come in three arrangements, each an array [n, 17]:

- A *frame* holds what belongs to one moment.
- A *step* holds what one run of the model takes from the caller and samples. It samples the text
  and the first code one frame ahead of the other codes. Steps are all that a rebuild needs.
- A *column* is what one run reads: the step before, with the caller's newest first code.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from antiphon.inference.native.model.shapes import CODEBOOK_SIZE, CODEBOOKS

type Ints = NDArray[np.int32]
type Floats = NDArray[np.float32]

TEXT, ASSISTANT, CALLER = 0, 1, 1 + CODEBOOKS
WIDTH = 1 + 2 * CODEBOOKS
# In the place of a forced token: sample it.
FREE = -1
# Text tokens: no word is being said, and a word comes next.
PAD, WORD_NEXT = 3, 0
SILENCE = 948, 243, 1178, 546, 1736, 1030, 1978, 2008
# PersonaPlex was trained with the codes of a 440 Hz tone in the caller's rows during its prompt.
_TONE = 430, 1268, 381, 1611, 1095, 1495, 56, 472
_GAP_FRAMES = 6
_AHEAD = slice(TEXT, ASSISTANT + 1)


class Prompt(NamedTuple):
    """Steps that never slide out. Other sessions may share the first `public_frames` of them."""

    steps: Ints
    public_frames: int


def text_frames(text: Sequence[int], caller: Sequence[int] = _TONE) -> Ints:
    """Unspoken text, one token to a frame, then a gap."""
    frames = np.tile(np.array([PAD, *SILENCE, *caller], np.int32), (len(text) + _GAP_FRAMES, 1))
    frames[: len(text), TEXT] = text
    return frames


def voice_frames(codes: Ints) -> Ints:
    """A sample of the voice to speak in, [n, 8], then a gap."""
    frames = text_frames([PAD] * len(codes))
    frames[: len(codes), ASSISTANT:CALLER] = codes
    return frames


def to_steps(frames: Ints) -> Ints:
    """The frames must end in a gap, which stands in for the frame after them."""
    steps = frames.copy()
    steps[:-1, _AHEAD] = frames[1:, _AHEAD]
    return steps


def to_columns(steps: Ints, text_tokens: int) -> Ints:
    """One column more than there are steps: the last awaits the caller's next first code."""
    start = np.array([[text_tokens] + [CODEBOOK_SIZE] * (WIDTH - 1)], np.int32)
    columns = np.concatenate([start, steps])
    columns[1:-1, CALLER] = steps[1:, CALLER]
    # The codes that lag by a frame have nothing to show yet.
    columns[1:2, ASSISTANT + 1 : CALLER] = columns[1:2, CALLER + 1 :] = CODEBOOK_SIZE
    return columns
