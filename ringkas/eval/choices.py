"""Chooses among a field's alternatives, and reports their scores and unsupported names."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ringkas.corpus import Article
from ringkas.corpus.article import Alternative, Prediction
from ringkas.metrics.grounding import CHECKED_FIELDS, Support
from ringkas.spec.decoding import Decoding


@dataclass(frozen=True)
class Choices:
    """What one call of `predict` asks for."""

    decoding: Mapping[str, Decoding]  # By field.
    listed: Collection[str] = ()  # The fields whose alternatives are in the output.
    scores: bool = False
    check: bool = False
    grounded: bool = False

    def search(self, field: str) -> Decoding:
        """Returns the field's settings, with more alternatives if there is to be a choice."""
        how = self.decoding[field]
        if self.grounded and field in CHECKED_FIELDS:
            # A near copy may be just the text without the wrong name.
            overlap = how.max_overlap if how.alternatives > 1 else 1
            count = max(how.alternatives, how.beam_size)
            return replace(how, alternatives=count, max_overlap=overlap)
        return how

    def prediction(
        self,
        article: Article,
        language: str,
        written: Mapping[str, Sequence[Alternative]],
        notes: Sequence[str],
    ) -> Article:
        support = Support(article)
        ranked = {field: self._ranked(field, each, support) for field, each in written.items()}
        values: dict[str, Any] = {field: each[0].text for field, each in ranked.items()}
        more: dict[str, Any] = {"notes": tuple(dict.fromkeys(notes))} if notes else {}
        if self.scores:
            more["scores"] = {field: each[0].score for field, each in ranked.items()}
            if "keyphrases" in ranked and self.decoding["keyphrases"].top:
                more["keyphrase_scores"] = ranked["keyphrases"][0].phrase_scores or ()
        if listed := {field: each for field, each in ranked.items() if field in self.listed}:
            more["alternatives"] = listed
        if self.check:
            more["unsupported"] = {
                f: ranked[f][0].unsupported for f in ranked if f in CHECKED_FIELDS
            }
        return (Prediction if more else Article)(article.id, language, **more).with_values(values)

    def _ranked(
        self, field: str, written: Sequence[Alternative], support: Support
    ) -> tuple[Alternative, ...]:
        ranked = list(written)
        if field in CHECKED_FIELDS and (self.check or self.grounded):
            found = [tuple(support.unsupported(str(each.text))) for each in ranked]
            if self.check:
                ranked = [replace(a, unsupported=x) for a, x in zip(ranked, found, strict=True)]
            if self.grounded:
                clean = (i for i, names in enumerate(found) if not names and ranked[i].text)
                ranked.insert(0, ranked.pop(next(clean, 0)))
        return tuple(ranked[: self.decoding[field].alternatives])
