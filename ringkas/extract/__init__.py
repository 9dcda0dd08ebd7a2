"""Summaries and keyphrases without a generator: picked from the text, or from known tags."""

from ringkas.extract.methods import extract

__all__ = ["extract"]
