"""Turns a search's hypotheses into texts: spelt as in the article, within limits, with no loop."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import regex

from ringkas.corpus import Article
from ringkas.decoding.endings import whole_sentences, whole_words
from ringkas.decoding.loops import Loops
from ringkas.decoding.respelling import Spelling
from ringkas.metrics.grounding import Support
from ringkas.spec.decoding import Decoding
from ringkas.tasks.structured import distinct
from ringkas.text import normal_form, sentence_spans, stem, words

Text = str | tuple[str, ...]
_RIVAL_SCORE = 2  # Times the best beam's log-probability.
_VOTER_SCORE = 3  # Likewise, for a list whose phrases are ranked.
_NAME_SYMBOLS = regex.compile(r"[\p{S}#]")
_NEXT_PLACE = 0.7  # What a phrase's vote is worth, against the one before it in a list.
# A phrase is seldom right if its score is below this over the number of places to fill.
_LEAST_VOTES, _FEWEST_PLACES = 0.75, 5


@dataclass(frozen=True)
class Draft:
    text: Text
    score: float | None
    unedited: Text  # As the model wrote it.
    ran_out: bool = False  # Of tokens, so it was ended early.
    too_long: bool = False  # The model wrote past the limit, so it was shortened.
    loops: bool = False
    echoes: bool = False  # It repeats a few words, which a model may well mean.
    repeats: int = 0  # Keyphrases that were left out, as the list already had them.
    phrase_scores: tuple[float, ...] | None = None

    @property
    def is_usable(self) -> bool:
        return not self.loops and bool(self.text or not (self.ran_out or self.too_long))


def rivals(drafts: Sequence[Draft], times: float = _RIVAL_SCORE) -> list[Draft]:
    """Returns the drafts that are nearly as likely as the first, with it.

    Beside a text that the model is sure of, the other beams hold only misspellings.
    """
    least = times * (drafts[0].score or 0)
    return [each for each in drafts if (each.score or 0) >= least]


def _line(text: Text) -> str:
    return text if isinstance(text, str) else ", ".join(text)


class Editor:
    """Edits what a model wrote for one article."""

    def __init__(
        self, article: Article, read: str, language: str, readings: Mapping[str, str]
    ) -> None:
        """`read` is all that the model was given, and `language` the one that it writes."""
        self._language = language
        self._spelling = Spelling(read, language, readings)
        self._loops = Loops(read, language)
        self._support = Support(replace(article, article=read))

    def edited(self, draft: Draft, field: str, how: Decoding) -> Draft:
        """Edits a decoded hypothesis. Loops count only if `no_repeat_ngram` is not set."""
        stops_loops = how.no_repeat_ngram is None
        if not isinstance(draft.text, str):
            phrases = distinct(map(self._spelling.restored, draft.text))
            kept = tuple(x for x in phrases if not stops_loops or self._loops.start(x) is None)
            repeats = len(draft.text) - len(phrases) if stops_loops else 0
            draft = replace(draft, text=kept, loops=bool(phrases) and not kept, repeats=repeats)
            return self.within_limits(draft, field, how)

        text = " ".join(self._spelling.restored(draft.text).split())
        if draft.ran_out:
            text = self._ending(field)(text, self._language)
        if stops_loops:
            text = self._loops.without_repeated_sentences(text)
        draft = self.within_limits(replace(draft, text=text), field, how)
        if not stops_loops:
            return draft
        text, is_prose = str(draft.text), field == "summary"
        loops = self._loops.start(text, is_prose) is not None
        return replace(draft, loops=loops, echoes=self._loops.echoes(text, is_prose))

    def within_limits(self, draft: Draft, field: str, how: Decoding) -> Draft:
        """Shortens a draft to the whole sentences, or else words or keyphrases, that fit."""
        text = draft.text
        if how.allows(text):
            return draft
        # Or else only the article's spelling has made it longer, which costs it a word.
        too_long = not how.allows(draft.unedited)
        if too_long and field == "summary":
            openings = (text[:end] for _, end in sentence_spans(str(text), self._language))
            text = max(filter(how.allows, openings), key=len, default=text)
        while not how.allows(text):
            text = whole_words(text, self._language) if isinstance(text, str) else text[:-1]
        return replace(draft, text=text, too_long=too_long)

    def best_first(self, drafts: Sequence[Draft], how: Decoding) -> list[Draft]:
        """Returns a search's distinct drafts. A rival replaces one that echoes or was too long."""
        if any(each.text and not each.too_long for each in rivals(drafts)):
            drafts = sorted(drafts, key=lambda each: each.too_long)
        candidates = [each for each in rivals(drafts) if each.too_long == drafts[0].too_long]
        chosen = next((each for each in candidates if not each.echoes), drafts[0])
        best = self._with_repeats_replaced(drafts, how) if chosen.repeats else chosen
        by_text = {best.text: best}
        for each in drafts:
            if each is not chosen:
                by_text.setdefault(each.text, each)
        return list(by_text.values())

    def pooled(self, drafts: Sequence[Draft], field: str, how: Decoding) -> Draft:
        """Returns at most `top` phrases, by the votes of the first list and of its rivals.

        Weighting the votes by each list's probability ranks worse on dev.
        """
        drafts = rivals(drafts, _VOTER_SCORE)
        scores: dict[tuple[str, ...], float] = defaultdict(float)
        spellings: dict[tuple[str, ...], str] = {}
        for draft in drafts:
            own: dict[tuple[str, ...], str] = {}
            for phrase in draft.text:
                own.setdefault(self._stems(phrase), phrase)
            for place, stems in enumerate(own):
                scores[stems] += _NEXT_PLACE**place / len(drafts)
            spellings = own | spellings
        least = _LEAST_VOTES / max(how.top or 0, _FEWEST_PLACES)
        in_best_list = set(map(self._stems, drafts[0].text))
        likely = [stems for stems in scores if scores[stems] >= least or stems in in_best_list]
        ranked = sorted(likely, key=lambda stems: -scores[stems])[: how.top]
        if not ranked:
            return drafts[0]
        phrases = tuple(spellings[stems] for stems in ranked)
        best = self.within_limits(Draft(phrases, drafts[0].score, unedited=()), field, how)
        kept = ranked[: len(best.text)]
        return replace(best, phrase_scores=tuple(round(scores[stems], 4) for stems in kept))

    def varied(self, drafts: Sequence[Draft], how: Decoding) -> list[Draft]:
        """Returns the first draft, and each later one that is no near copy of one that is kept."""
        kept: list[Draft] = []
        for draft in drafts:
            if not kept or all(self._differ(draft, each, how.max_overlap) for each in kept):
                kept.append(draft)
        return kept

    def loops(self, text: Text) -> bool:
        parts = [text] if isinstance(text, str) else text
        return any(self._loops.start(part) is not None for part in parts)

    def without_misspellings(self, drafts: Sequence[Draft], free: Sequence[Text]) -> list[Draft]:
        """Drops each draft with a name or figure that neither the article nor a `free` text has.

        A ban on repeats can be dodged by changing a digit or a letter.
        """
        known = {name for text in free for name in self._unsupported(text)}
        return [each for each in drafts if known.issuperset(self._unsupported(each.text))]

    def before_loop(self, draft: Draft, field: str) -> Draft:
        """Returns the draft up to where it begins to loop."""
        if not isinstance(draft.text, str) or not draft.loops:
            return draft
        start = self._loops.start(draft.text, field == "summary") or 0
        # The loop's first character stands for the stump that an ending drops.
        text = self._ending(field)(draft.text[: start + 1], self._language)
        return replace(draft, text=text)

    def _with_repeats_replaced(self, drafts: Sequence[Draft], how: Decoding) -> Draft:
        """Returns the best list of keyphrases, with rivals' in the places of its repeats."""
        best = drafts[0]
        phrases, seen = list(best.text), set(map(self._stems, best.text))
        for phrase in (phrase for each in rivals(drafts) for phrase in each.text):
            has_place = len(phrases) < len(best.text) + best.repeats
            if has_place and how.allows([*phrases, phrase]) and self._stems(phrase) not in seen:
                phrases.append(phrase)
                seen.add(self._stems(phrase))
        return replace(best, text=tuple(phrases))

    def _differ(self, draft: Draft, other: Draft, max_overlap: float) -> bool:
        own, others = (
            set(words(normal_form(_line(x.text)), self._language)) for x in (draft, other)
        )
        return bool(own) and len(own & others) <= max_overlap * min(len(own), len(others))

    def _stems(self, phrase: str) -> tuple[str, ...]:
        """Returns what two spellings of a phrase share. Symbols tell C++ from C."""
        form = normal_form(phrase)
        stems = (stem(word, self._language) for word in words(form, self._language))
        return *stems, *_NAME_SYMBOLS.findall(form)

    def _unsupported(self, text: Text) -> list[str]:
        return self._support.unsupported(_line(text))

    @staticmethod
    def _ending(field: str) -> Callable[[str, str], str]:
        return whole_sentences if field == "summary" else whole_words
