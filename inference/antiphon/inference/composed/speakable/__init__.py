"""Turns a chat model's growing reply into the words a speaker of US English would say."""

from .reader import speakable
from .tokens import SpokenWord

__all__ = ["SpokenWord", "speakable"]
