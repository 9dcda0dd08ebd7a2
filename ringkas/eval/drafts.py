"""Turns a search's hypotheses into texts: spelt as in the article, ended well, and with no loop."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from ringkas.corpus import Article
from ringkas.decoding.endings import whole_sentences, whole_words
from ringkas.decoding.loops import Loops
from ringkas.decoding.respelling import Spelling
from ringkas.decoding.settings import Hypothesis
from ringkas.metrics.grounding import Support
from ringkas.spec.decoding import Decoding
from ringkas.tasks.structured import distinct
from ringkas.text import stem, words

Text = str | tuple[str, ...]
_RIVAL_SCORE = 2  # Times the best beam's log-probability.


@dataclasses.dataclass(frozen=True)
class Draft:
    text: Text
    score: float | None
    ran_out: bool = False  # Of tokens, so it was ended early.
    loops: bool = False
    echoes: bool = False  # It repeats a few words, which a model may well mean.
    repeats: int = 0  # Keyphrases that were left out, as the list already had them.

    @property
    def is_usable(self) -> bool:
        return not self.loops and bool(self.text or not self.ran_out)


def rivals(drafts: Sequence[Draft]) -> list[Draft]:
    """Returns the drafts that are nearly as likely as the first, with it.

    Beside a text that the model is sure of, the other beams hold only misspellings.
    """
    least = _RIVAL_SCORE * (drafts[0].score or 0)
    return [each for each in drafts if (each.score or 0) >= least]


class Editor:
    """Edits what a model wrote for one article."""

    def __init__(
        self, article: Article, read: str, language: str, readings: Mapping[str, str]
    ) -> None:
        """`read` is all that the model was given, and `language` the one that it writes."""
        self._language = language
        self._spelling = Spelling(read, language, readings)
        self._loops = Loops(read, language)
        self._support = Support(dataclasses.replace(article, article=read))

    def draft(
        self, found: Hypothesis, text: Text, field: str, how: Decoding, ran_out: bool
    ) -> Draft:
        """Edits a decoded hypothesis. Loops count only if `no_repeat_ngram` is not set."""
        stops_loops = how.no_repeat_ngram is None
        if not isinstance(text, str):
            phrases = distinct(map(self._spelling.restored, text))
            kept = [x for x in phrases if not stops_loops or self._loops.start(x) is None]
            repeats = len(text) - len(phrases) if stops_loops else 0
            loops = bool(phrases) and not kept
            return Draft(tuple(kept), found.score, ran_out, loops, repeats=repeats)
        text = " ".join(self._spelling.restored(text).split())
        if ran_out:
            text = self._ending(field)(text, self._language)
        if not stops_loops:
            return Draft(text, found.score, ran_out)
        text = self._loops.without_repeated_sentences(text)
        loops = self._loops.start(text, field == "summary") is not None
        return Draft(
            text, found.score, ran_out, loops, self._loops.echoes(text, field == "summary")
        )

    def best_first(self, drafts: Sequence[Draft], how: Decoding) -> list[Draft]:
        """Returns a search's distinct drafts. A rival replaces a best one that echoes."""
        chosen = next((each for each in rivals(drafts) if not each.echoes), drafts[0])
        best = self._with_repeats_replaced(drafts, how) if chosen.repeats else chosen
        by_text = {best.text: best}
        for each in drafts:
            if each is not chosen:
                by_text.setdefault(each.text, each)
        return list(by_text.values())

    def loops(self, text: Text) -> bool:
        parts = [text] if isinstance(text, str) else text
        return any(self._loops.start(part) is not None for part in parts)

    def shortened(self, draft: Draft) -> Draft:
        """Returns the draft without its last word or keyphrase."""
        text = draft.text
        shorter = whole_words(text, self._language) if isinstance(text, str) else text[:-1]
        return dataclasses.replace(draft, text=shorter)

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
        return dataclasses.replace(draft, text=text)

    def _with_repeats_replaced(self, drafts: Sequence[Draft], how: Decoding) -> Draft:
        """Returns the best list of keyphrases, with rivals' in the places of its repeats."""
        best = drafts[0]
        phrases, seen = list(best.text), set(map(self._stems, best.text))
        for phrase in (phrase for each in rivals(drafts) for phrase in each.text):
            has_room = len(phrases) < len(best.text) + best.repeats and how.allows(
                [*phrases, phrase]
            )
            if has_room and self._stems(phrase) not in seen:
                phrases.append(phrase)
                seen.add(self._stems(phrase))
        return dataclasses.replace(best, text=tuple(phrases))

    def _stems(self, phrase: str) -> tuple[str, ...]:
        return tuple(stem(word, self._language) for word in words(phrase, self._language))

    def _unsupported(self, text: Text) -> list[str]:
        return self._support.unsupported(text if isinstance(text, str) else ", ".join(text))

    @staticmethod
    def _ending(field: str) -> Callable[[str, str], str]:
        return whole_sentences if field == "summary" else whole_words
