"""Summaries and keyphrases that are picked, from the text or a newsroom's tags, not generated."""

from ringkas.extract.pipeline import extract

__all__ = ["extract"]
