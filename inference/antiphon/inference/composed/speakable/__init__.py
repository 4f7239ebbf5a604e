"""Turns a chat model's growing reply into the words that a speaker of its language would say."""

from .pronunciations import Pronunciations
from .reader import speakable
from .tokens import SpokenWord

__all__ = ["Pronunciations", "SpokenWord", "speakable"]
