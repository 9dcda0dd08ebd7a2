"""The editors' rules for a tagger: allowed tags, blocked tags, and spellings to merge."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ringkas.corpus import Article
from ringkas.corpus.tag_file import checked_tags
from ringkas.errors import UserError
from ringkas.extract.hashing import Keys, find_sorted
from ringkas.extract.tagger.proposals import Proposals
from ringkas.extract.tagger.tag_index import tag_keys
from ringkas.text import normal_form


class Mention(NamedTuple):
    """An allowed tag that the text names."""

    spelling: str
    stem_key: int
    emphasis: float  # 1 for a single mention, 2 if repeated or in the title, half if inflected.


class TagRules:
    def __init__(
        self,
        tags: Iterable[str] | None = None,
        block: Iterable[str] | None = None,
        merge: Mapping[str, str] | None = None,
    ) -> None:
        """`merge` maps each other spelling to the one that is wanted. Case never matters."""
        self._merged = _resolved(merge or {})
        self._blocked = {self._form(x): x for x in checked_tags(block or (), may_be_empty=True)}
        listed = () if tags is None else checked_tags(tags)
        self._allowed = {self._form(tag): self._merge(tag) for tag in reversed(listed)}
        self._names = [*listed, *(x for x in self._merged if self._form(x) in self._allowed)]
        self._keys: dict[tuple[str, bool], tuple[Keys, Keys, Keys]] = {}

    @property
    def has_list(self) -> bool:
        return bool(self._allowed)

    def spelling(self, tag: str) -> str | None:
        """Returns the tag as the editors want it, or None if they do not want it."""
        if (form := self._form(tag)) in self._blocked:
            return None
        return self._allowed.get(form) if self._allowed else self._merge(tag)

    def merged(self, articles: Iterable[Article]) -> Iterator[Article]:
        """Yields training articles with their tags' spellings merged."""
        for each in articles:
            yield replace(each, keyphrases=tuple(map(self._merge, each.keyphrases or ())))

    def blocked_stems(self, language: str, lemmas: bool) -> Keys:
        return self._keys_for(language, lemmas)[2]

    def mentions(self, proposals: Proposals, lemmas: bool) -> Iterator[Mention]:
        form_keys, stem_keys, _ = self._keys_for(proposals.document.language, lemmas)
        exact, phrases = find_sorted(proposals.by_form.keys, form_keys), proposals.by_stem
        loose = find_sorted(phrases.keys, stem_keys)
        for number in np.flatnonzero((exact >= 0) | (loose >= 0)).tolist():
            group, place = (phrases, loose) if loose[number] >= 0 else (proposals.by_form, exact)
            starts = group.mentions(place[number]).starts
            is_stressed = len(starts) > 1 or starts[0] < proposals.document.title_length
            emphasis = (1 + is_stressed) * (1 if exact[number] >= 0 else 0.5)
            yield Mention(self._names[number], stem_keys[number], float(emphasis))

    def _keys_for(self, language: str, lemmas: bool) -> tuple[Keys, Keys, Keys]:
        if (language, lemmas) not in self._keys:
            blocked = tag_keys(list(self._blocked.values()), language, lemmas)[1]
            self._keys[language, lemmas] = *tag_keys(self._names, language, lemmas), blocked
        return self._keys[language, lemmas]

    def _merge(self, tag: str) -> str:
        return self._merged.get(normal_form(tag), tag)

    def _form(self, tag: str) -> str:
        return normal_form(self._merge(tag))


def _resolved(merge: Mapping[str, str]) -> dict[str, str]:
    """Returns the wanted spelling by the normal form of every spelling, its own included."""
    if not isinstance(merge, Mapping) or not all(
        isinstance(x, str) and x.strip() for pair in merge.items() for x in pair
    ):
        raise UserError(
            "merge must map each other spelling to the wanted one, as in {'UN': 'PBB'}."
        )
    wanted = {normal_form(tag): tag.strip() for tag in merge.values()}
    others: dict[str, str] = {}
    for other, tag in merge.items():
        first = others.setdefault(normal_form(other), tag.strip())
        if normal_form(first) != normal_form(tag):
            raise UserError(
                f"{other!r} is to be merged into both {first!r} and {tag!r}, as case does not "
                "count. Keep one of them."
            )
    for form in others.keys() & wanted.keys():
        if normal_form(others[form]) != form:
            raise UserError(
                f"{wanted[form]!r} is both a wanted spelling, and one to merge into "
                f"{others[form]!r}. Put all of them on one line."
            )
    return wanted | others
