"""The `Decoding` settings: how a field's text is searched for."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import regex

from ringkas.errors import UserError, require_number, unknown_name

OTHER = "other"  # The field of a user's own task, whose target has no marker.
Changes = Mapping[str, Mapping[str, Any]]  # To settings, by field.
_MOST_BEAMS = 64
# Under a limit, each of these counts as a word, as in word processors.
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
LIST_SEPARATOR = ", "  # What stands between keyphrases, for a limit.


@dataclass(frozen=True)
class Decoding:
    """The search's settings for one field. Lengths count generated tokens, not the prefix."""

    beam_size: int = 4
    length_penalty: float = 1.0  # A finished beam's log-probability is divided by length ** this.
    min_length: int = 0
    # As in transformers, a number bans any repeat of that many tokens, and 0 allows all. Unset,
    # the search is free, and only a text that loops is mended.
    no_repeat_ngram: int | None = None
    # Stop at `beam_size` finished beams. Off, the search stops once no live beam is as good as
    # those: a confident model's poor beams often all end before its good one.
    early_stopping: bool = False
    alternatives: int = 1  # How many texts to return: the best beams, or that many samples.
    # Any of these three replaces the search with sampling.
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    seed: int = 0
    max_chars: int | None = None
    max_words: int | None = None

    def __post_init__(self) -> None:
        for name, kind, least, most in (
            ("beam_size", int, 1, _MOST_BEAMS),
            ("length_penalty", float, -10, 10),
            ("min_length", int, 0, 10**6),
            ("no_repeat_ngram", int, 0, 10**6),
            ("alternatives", int, 1, _MOST_BEAMS),
            ("temperature", float, 0.001, 100),
            ("top_k", int, 1, 10**6),
            ("top_p", float, 0.001, 1),
            ("seed", int, 0, 2**32 - 1),
            ("max_chars", int, 1, 10**6),
            ("max_words", int, 1, 10**6),
        ):
            if (value := getattr(self, name)) is not None or getattr(Decoding, name) is not None:
                require_number(f"Decoding.{name}", value, kind, least=least, most=most)
        if self.early_stopping not in (True, False):
            raise UserError(
                f"Decoding.early_stopping must be True or False, not {self.early_stopping!r}."
            )

    @property
    def samples(self) -> bool:
        return bool(self.temperature or self.top_k or self.top_p)

    @property
    def is_limited(self) -> bool:
        return bool(self.max_chars or self.max_words)

    @property
    def width(self) -> int:
        """How many beams or samples there are."""
        return self.alternatives if self.samples else max(self.beam_size, self.alternatives)

    def allows(self, text: str | Sequence[str]) -> bool:
        """Whether a text, or a list of keyphrases, keeps the limits."""
        line = " ".join((text if isinstance(text, str) else LIST_SEPARATOR.join(text)).split())
        words = UNSPACED.sub(r" \g<0>", line).split()
        has_room = len(line) <= (self.max_chars or math.inf)
        return has_room and len(words) <= (self.max_words or math.inf)


def changed_decoding(decoding: Mapping[str, Decoding], changes: Changes) -> dict[str, Decoding]:
    if not isinstance(changes, Mapping) or not all(
        isinstance(x, Mapping) for x in changes.values()
    ):
        raise UserError(f"decoding must be like {{'title': {{'beam_size': 1}}}}, not {changes!r}.")
    for name in changes.keys() - decoding.keys():
        raise unknown_name("field", str(name), decoding)
    for name in set().union(*changes.values()) - vars(Decoding()).keys():
        raise unknown_name("decoding setting", str(name), vars(Decoding()))
    return {
        name: dataclasses.replace(how, **changes.get(name, {})) for name, how in decoding.items()
    }
