"""Keyphrases from outside a run: a newsroom's list of allowed tags, or a saved tagger."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence

from etils import epath

from ringkas.corpus import Article
from ringkas.errors import UserError
from ringkas.text import normal_form
from ringkas.vocabulary.base import SEPARATOR, Vocabulary

_logger = logging.getLogger(__name__)
GIVEN_TAGS = 5  # As many as LipKey takes from RAKE.

Keyphrases = Callable[[Iterable[Article]], Iterator[Article]]


class TagList:
    """The only keyphrases that a run may write, and their tokens."""

    def __init__(self, tags: Sequence[str], vocabulary: Vocabulary, max_length: int) -> None:
        """`max_length` is the most tokens that a list of keyphrases can have."""
        self._end, self._separator = vocabulary.end_id, vocabulary.marker_id(SEPARATOR)
        self._spellings: dict[tuple[int, ...], str] = {}
        unwritable = []
        for tag in tags:
            tokens = tuple(vocabulary.encode(tag))
            if 0 < len(tokens) < max_length and vocabulary.unknown_id not in tokens:
                self._spellings.setdefault(tokens, tag)
            else:
                unwritable.append(tag)
        if unwritable:
            problem = (
                f"The model cannot write {len(unwritable):,} of the {len(tags):,} tags, such as "
                f"{unwritable[0][:60]!r}: its vocabulary lacks their letters, or they are too long."
            )
            if not self._spellings:
                raise UserError(f"{problem} Use a model that knows their script, or the tagger.")
            _logger.warning("%s", problem)
        self.phrases = list(self._spellings)

    def decode(self, ids: Sequence[int]) -> tuple[str, ...]:
        """Returns the tags as the list spells them, without one that the length limit cut."""
        tags: dict[str, str] = {}
        ends = self._end, self._separator
        whole = ids[: max((i for i, token in enumerate(ids) if token in ends), default=0)]
        for is_end, tokens in itertools.groupby(whole, ends.__contains__):
            if not is_end:
                tag = self._spellings[tuple(tokens)]
                tags.setdefault(normal_form(tag), tag)
        return tuple(tags.values())


def from_tagger(path: epath.PathLike, tags: Sequence[str] | None, top: int) -> Keyphrases:
    """Returns a function that gives each article the tagger's best keyphrases among `tags`."""
    # Imported late, as most predictions need none of their libraries.
    from ringkas.extract import extract
    from ringkas.extract.tagger.storage import is_tagger

    if not is_tagger(path):
        raise UserError(f"--keyphrases-from takes a run or a saved tagger. {path} is neither.")
    return lambda articles: extract(articles, "tagger", model=path, top=top, tags=tags)
