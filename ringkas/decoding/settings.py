"""What a decoder is asked for, and what it returns. Nothing here needs JAX."""

from collections.abc import Sequence
from typing import NamedTuple

from ringkas.spec.decoding import OTHER, Decoding


class Request(NamedTuple):
    source: Sequence[int]
    prefixes: Sequence[Sequence[int]]  # The forced first tokens of each target to write.
    field: str = OTHER  # Whose settings a target has, if there is no marker in its prefix.
    decodings: Sequence[Decoding] = ()  # Each target's settings, in place of the run's.
    allows_unknown: bool = False  # Whether the unknown token may be written.


class Hypothesis(NamedTuple):
    tokens: list[int]  # After the prefix. They may be padded with the end token.
    score: float | None  # The log-probability with the length penalty. None if nothing was written.


NOTHING = Hypothesis([], None)
Targets = list[list[Hypothesis]]  # For each prefix of a request: at least one, best first.
