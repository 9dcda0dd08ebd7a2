"""The tagger: how it turns an article's proposals into tags with their confidence."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ringkas.corpus import Article
from ringkas.corpus.article import Prediction
from ringkas.errors import UserError, require_number
from ringkas.extract.document import Document, analyze
from ringkas.extract.fitted import Fitted
from ringkas.extract.hashing import Floats, Mask
from ringkas.extract.tagger.calibration import Calibration
from ringkas.extract.tagger.features import features_of
from ringkas.extract.tagger.proposals import Proposals, propose
from ringkas.extract.tagger.ranker import Ranker
from ringkas.extract.tagger.rules import TagRules
from ringkas.extract.tagger.training_index import TrainingIndex
from ringkas.text import normal_form

_TAGS_PER_WORD = 3  # So that a text of a word or two does not get ten tags.
# A text with fewer known words, or a smaller share of them, is unlike any that the ranker saw.
_FAMILIAR_WORDS, _FAMILIAR_SHARE = 8, 0.3
_USUAL_TOP = 10
_NEW_PHRASE_CHANCE = 0.05
# A language with few articles, also beside the largest, may be no more than wrong codes.
_FEW_ARTICLES, _SMALL_SHARE = 1000, 0.25
_COMPARED_CHARACTERS = 2000
_NO_RULES = TagRules()


class Suggestion(NamedTuple):
    tag: str
    score: float  # The chance that an editor would choose it.
    is_new: bool  # No training article has it.


@dataclass(frozen=True)
class Tagger(Fitted[TrainingIndex]):
    ranker: Ranker
    calibration: Calibration | None  # None if it was saved without one.
    use_title: bool = True  # False if it was fitted on bodies alone.

    @cached_property
    def stand_ins(self) -> list[str]:
        sizes = {code: len(training) for code, training in self.by_language.items()}
        enough = min(_FEW_ARTICLES, _SMALL_SHARE * max(sizes.values()))
        largest_first = sorted(sizes, key=lambda code: -sizes[code])
        return [code for code in largest_first if sizes[code] > enough]

    def as_read(self, article: Article) -> Article:
        return article if self.use_title else replace(article, title=None)

    def __call__(self, article: Article, top: int) -> list[str]:
        return [each.tag for each in self._suggestions(article, top, _NO_RULES)]

    def predict(
        self,
        article: Article,
        top: int = 10,
        *,
        scores: bool = False,
        threshold: float | str | None = None,
        rules: TagRules = _NO_RULES,
    ) -> Article:
        """Returns what `extract` writes for the article, given these options."""
        least = self.least_score(scores, threshold)
        found = [each for each in self._suggestions(article, top, rules) if each.score >= least]
        tags = tuple(each.tag for each in found)
        if not scores:
            return Article(article.id, article.language, keyphrases=tags)
        return Prediction(
            article.id,
            article.language,
            keyphrases=tags,
            keyphrase_scores=tuple(each.score for each in found),
            new_keyphrases=tuple(each.tag for each in found if each.is_new),
        )

    def least_score(self, scores: bool, threshold: float | str | None) -> float:
        """Checks the two options, and returns the threshold as a number."""
        if not scores and threshold is None:
            return 0.0
        if self.calibration is None:
            raise UserError(
                "This tagger was saved by an earlier release, and has no calibration. It still "
                "tags, but for --scores and --threshold it must be fitted again."
            )
        check_threshold(threshold)
        return self.calibration.threshold if threshold == "auto" else float(threshold or 0)

    def _suggestions(self, article: Article, top: int, rules: TagRules) -> list[Suggestion]:
        article = self.as_read(article)
        training = self._index_for(article)
        proposals = propose(article, training)
        top = min(top, _TAGS_PER_WORD * int(proposals.document.content.sum()))
        if not top or not len(proposals.stem_keys):
            return []
        logits = self.ranker.scores(features_of(proposals, training))
        chances = (self.calibration or Calibration()).probabilities(logits)
        ranked = _ranked(proposals, training, logits, chances, rules)
        if rules.has_list:
            unused = _unused_listed_tags(proposals, training, chances, rules)
            ranked = iter(sorted(itertools.chain(ranked, unused), key=lambda each: -each.score))
        found = _distinct(ranked, rules, training)
        chosen = list(itertools.islice(found, top))
        if training.in_time_order and top >= _USUAL_TOP and not any(x.is_new for x in chosen):
            # Known tags always outrank a name that is new to the news, so it gets the last place.
            likely = itertools.takewhile(lambda each: each.score >= _NEW_PHRASE_CHANCE, found)
            if newcomer := next((each for each in likely if each.is_new), None):
                chosen[-1] = newcomer
        trust = _familiarity(proposals.document, training)
        return [each._replace(score=round(each.score * trust, 4)) for each in chosen]

    def _index_for(self, article: Article) -> TrainingIndex:
        """Returns its language's index. If that is small, the one that knows most of its words."""
        if article.language in self.stand_ins:
            return self.by_language[article.language]
        codes = [code for code in (*self.stand_ins, article.language) if code in self.by_language]
        if len(codes) == 1:
            return self.by_language[codes[0]]
        opening = replace(article, article=article.article[:_COMPARED_CHARACTERS])

        def known_share(code: str) -> float:
            training = self.by_language[code]
            document = analyze(replace(opening, language=code), training.tags.lemmas)
            return float(np.sum(_known_words(document, training)) / max(len(document), 1))

        return self.by_language[max(codes, key=known_share)]


def _known_words(document: Document, training: TrainingIndex) -> Mask:
    """Marks the words that the index has, and its language's stop words, which it leaves out."""
    return document.stop | (training.document_frequency(document.stems.words) > 0)


def _distinct(
    ranked: Iterator[Suggestion], rules: TagRules, training: TrainingIndex
) -> Iterator[Suggestion]:
    """Yields each tag that the rules allow once, as they spell it."""
    seen = set()
    for each in ranked:
        wanted = rules.spelling(each.tag)
        if wanted and (form := normal_form(wanted)) not in seen:
            seen.add(form)
            yield Suggestion(wanted, each.score, each.is_new and form not in training.tags.numbers)


def check_threshold(threshold: float | str | None) -> None:
    if threshold not in (None, "auto"):
        require_number("--threshold, unless auto,", threshold, float, least=0, most=1)


def _ranked(
    proposals: Proposals, training: TrainingIndex, logits: Floats, chances: Floats, rules: TagRules
) -> Iterator[Suggestion]:
    """Yields the proposals, best first. Under a list of tags, only the known ones."""
    count = len(proposals.tags) if rules.has_list else len(logits)
    stems = set(rules.blocked_stems(proposals.document.language, training.tags.lemmas))
    for proposal in np.argsort(-logits[:count], kind="stable").tolist():
        # Two known tags may share their stems, but a new phrase may not repeat any.
        is_new = proposal >= len(proposals.tags)
        if not is_new or proposals.stem_keys[proposal] not in stems:
            spelling = proposals.spelling(proposal, training)
            yield Suggestion(spelling, float(chances[proposal]), is_new)
            stems.add(proposals.stem_keys[proposal])


def _unused_listed_tags(
    proposals: Proposals, training: TrainingIndex, chances: Floats, rules: TagRules
) -> Iterator[Suggestion]:
    """Yields the listed tags that the text names and that no training article has.

    Each is taken to be chosen as often as a typical known tag is when a text names it.
    """
    for mention in rules.mentions(proposals, training.tags.lemmas):
        if normal_form(mention.spelling) not in training.tags.numbers:
            own = chances[proposals.stem_keys == mention.stem_key].max(initial=0)
            typical = 1 - (1 - training.typical_hit_rate) ** mention.emphasis
            yield Suggestion(mention.spelling, float(max(own, typical)), True)


def _familiarity(document: Document, training: TrainingIndex) -> float:
    """Returns 1 for an ordinary article, and down to 0 for a few words or for unknown ones."""
    stems = np.unique(document.stems.words[document.content])
    known = np.count_nonzero(training.document_frequency(stems))
    return float(min(1, known / _FAMILIAR_WORDS) * min(1, known / len(stems) / _FAMILIAR_SHARE))
