"""The `Generator` protocol, which every engine meets, and the table of engines. It needs no JAX."""

import pkgutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from ringkas.checkpoints.weights import Weights
from ringkas.spec.decoding import Decoding

# By `Weights.engine`. Each is imported only if it is needed.
_ENGINES = {
    "jax": "engine:Engine",
    "ctranslate2": "ctranslate2_engine:CTranslate2Engine",
}


class Target(NamedTuple):
    """One text to write."""

    field: str
    prefix: Sequence[int]  # Its forced first tokens.
    decoding: Decoding
    # Whether each sample opens with another of the likeliest tokens. It goes with `top_k=1`.
    fans_out: bool = False


class Request(NamedTuple):
    source: Sequence[int]
    targets: Sequence[Target]
    allows_unknown: bool = False  # Whether the unknown token may be written.


class Hypothesis(NamedTuple):
    tokens: list[int]  # After the prefix. They may be padded with the end token.
    score: float | None  # The log-probability with the length penalty. None if nothing was written.


NOTHING = Hypothesis([], None)
Result = list[list[Hypothesis]]  # For each target: every finished beam or sample, best first.
Generate = Callable[[Sequence[Request]], list[Result]]
Phrases = Collection[Sequence[int]]


class Generator(Protocol):
    """Turns token ids into token ids, for one thread at a time.

    It may steer by a limit, but need not keep it: its callers choose and shorten the texts.
    """

    name: ClassVar[str]  # As the subject of a sentence.
    uses_jax: ClassVar[bool]

    @staticmethod
    def honours(setting: str, value: Any) -> bool:
        """Whether it can follow a setting of `Decoding` or `Hardware`."""

    @classmethod
    def open(cls, weights: Weights, hardware: Mapping[str, Any], tags: Phrases) -> "Generator":
        """Loads the weights. Any `tags` are the only keyphrases that it may write."""

    def submit(self, requests: Sequence[Request]) -> list[int]:
        """Queues requests, and returns a ticket for each."""

    def cancel(self, tickets: Collection[int]) -> None:
        """Drops those of these requests that have not finished."""

    def results(self) -> dict[int, Result]:
        """Works for a short while, and returns the requests that have finished, by ticket."""

    def warm_up(self, requests: Sequence[Request]) -> Iterable[Sequence[Request]]:
        """Returns batches to generate, after which no request of these kinds waits for set-up."""


def engine_for(weights: Weights) -> type[Generator]:
    return pkgutil.resolve_name(f"ringkas.decoding.{_ENGINES[weights.engine]}")
