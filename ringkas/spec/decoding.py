"""The `Decoding` settings: how a field's text is searched for."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import regex

from ringkas.errors import UserError, unknown_name
from ringkas.settings import check, setting

OTHER = "other"  # The field of a user's own task, whose target has no marker.
Changes = Mapping[str, Mapping[str, Any]]  # To settings, by field.
MOST_BEAMS = 64
# Under a limit, each of these counts as a word, as in word processors.
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
LIST_SEPARATOR = ", "  # What stands between keyphrases, for a limit.


@dataclass(frozen=True)
class Decoding:
    """The search's settings for one field. Lengths count generated tokens, not the prefix."""

    beam_size: int = setting(4, least=1, most=MOST_BEAMS)
    # A finished beam's log-probability is divided by length ** this.
    length_penalty: float = setting(1.0, least=-10, most=10)
    min_length: int = setting(0, least=0, most=10**6)
    # As in transformers, a number bans any repeat of that many tokens, and 0 allows all. Unset,
    # the search is free, and only a text that loops is mended.
    no_repeat_ngram: int | None = setting(None, least=0, most=10**6)
    # Added to the logit of a token that continues one of the source's phrases.
    copy_bonus: float = setting(0.0, least=0, most=100)
    # Stop at `beam_size` finished beams. Off, the search stops once no live beam is as good as
    # those: a confident model's poor beams often all end before its good one.
    early_stopping: bool = setting(False)
    # How many texts to return: the best that differ enough, or that many samples.
    alternatives: int = setting(1, least=1, most=MOST_BEAMS)
    # The greatest share of the shorter one's words that two alternatives may have in common.
    # At 1 they are the best beams.
    max_overlap: float = setting(0.67, least=0, most=1)
    # Any of these three replaces the search with sampling.
    temperature: float | None = setting(None, least=0.001, most=100)
    top_k: int | None = setting(None, least=1, most=10**6)
    top_p: float | None = setting(None, least=0.001, most=1)
    seed: int = setting(0, least=0, most=2**32 - 1)
    max_chars: int | None = setting(None, least=1, most=10**6)
    max_words: int | None = setting(None, least=1, most=10**6)
    # For a list: at most this many phrases, ranked from all the beams. A text ignores it.
    top: int | None = setting(None, least=1, most=100)

    def __post_init__(self) -> None:
        check(self)

    @property
    def samples(self) -> bool:
        return bool(self.temperature or self.top_k or self.top_p)

    @property
    def is_limited(self) -> bool:
        return bool(self.max_chars or self.max_words)

    @property
    def is_varied(self) -> bool:
        """Whether near copies are left out of the alternatives."""
        return self.alternatives > 1 and self.max_overlap < 1 and not self.samples

    @property
    def may_fan_out(self) -> bool:
        """Whether a second search, from other first tokens, may follow the beams."""
        return self.is_varied or (bool(self.top) and not self.samples)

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
