"""A corpus's statistics, as LipKey and MAKED report them, and its audit."""

from ringkas.corpus.stats.describing import describe
from ringkas.corpus.stats.measuring import TokenCount

__all__ = ["TokenCount", "describe"]
