"""Has any engine write articles' fields, and searches again after a loop or for more variety."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ringkas.corpus import Article
from ringkas.corpus.article import Alternative
from ringkas.decoding.generator import NOTHING, Generate, Hypothesis, Request, Result, Target
from ringkas.decoding.second_search import fanned_out, with_ban
from ringkas.eval import notes
from ringkas.eval.drafts import Draft, Editor, Text, rivals
from ringkas.eval.tags import TagList
from ringkas.spec.decoding import Decoding
from ringkas.spec.model import ModelSpec
from ringkas.tasks import structured
from ringkas.tasks.formats import Format
from ringkas.tasks.tally import Tally
from ringkas.vocabulary.base import Vocabulary

_CHARACTERS_IN_TOKEN = 16  # At most, on average. No more of an article can have been read.


class Order(NamedTuple):
    """Fields to write from one source. It is tokenised, and may be written any number of times."""

    article: Article
    given: Sequence[str]  # The fields that are read with the body.
    language: str  # Of the answer.
    request: Request
    refusal: str | None  # Why nothing is to be written.
    notes: list[str | None]  # On what is read.


class Written(NamedTuple):
    texts: dict[str, list[Alternative]]  # By field: at least one, best first.
    notes: list[str]


@dataclasses.dataclass
class _Field:
    """One field of one article, while it is being written."""

    name: str
    how: Decoding
    request: Request  # For this field alone.
    editor: Editor
    drafts: list[Draft] = dataclasses.field(default_factory=list)  # Of the free search.
    usable: list[Draft] = dataclasses.field(default_factory=list)
    others: list[Draft] = dataclasses.field(default_factory=list)  # With other openings.

    def ranked(self) -> list[Draft]:
        """Returns at least one draft, the best first."""
        drafts = self.usable or [self.editor.before_loop(self.drafts[0], self.name)]
        best_first = drafts if self.how.samples else self._searched(drafts)
        if not self.how.top:
            return best_first
        return [self.editor.pooled([*drafts, *self.others], self.name, self.how), *best_first]

    def _searched(self, drafts: Sequence[Draft]) -> list[Draft]:
        drafts = self.editor.best_first(drafts, self.how)
        if not self.how.is_varied:
            return drafts
        best, *rest = *drafts, *self.others
        rest.sort(key=lambda each: (each.too_long, each.echoes, -(each.score or 0)))
        return self.editor.varied([best, *rest], self.how)


class Writer:
    def __init__(
        self, spec: ModelSpec, vocabulary: Vocabulary, format: Format, tags: TagList | None = None
    ) -> None:
        self._spec, self._vocabulary, self._format, self._tags = spec, vocabulary, format, tags
        self._loses = functools.cache(vocabulary.loses)
        self._reading = functools.cache(vocabulary.reading)

    def order(
        self,
        article: Article,
        given: Sequence[str],
        language: str,
        decoding: Mapping[str, Decoding],
        tally: Tally | None = None,
    ) -> Order:
        """Reads an article, for the fields that `decoding` has."""
        vocabulary, length = self._vocabulary, self._spec.lengths["inputs"]
        targets = [self.target(field, language, how) for field, how in decoding.items()]

        def encode(article: Article) -> structured.Encoded:
            return self._format.source(article, given, targets[0].field, vocabulary, length)

        source = encode(article)
        if tally:
            tally.add(source.ids, source.truncated)
        # The article's own character then takes its place.
        allows_unknown = vocabulary.unknown_id in source.ids and not vocabulary.is_word_piece
        request = Request(source.ids, targets, allows_unknown)
        refusal = notes.refusal(article, vocabulary, self._spec.scripts)
        said = [notes.other_language(article, self._spec.languages)]
        if len(source.ids) >= length and not refusal:
            said.append(notes.partly_read(article, lambda part: encode(part).ids))
        return Order(article, given, language, request, refusal, said)

    def target(self, field: str, language: str, how: Decoding) -> Target:
        if not self._vocabulary.is_list(field):
            how = dataclasses.replace(how, top=None)
        return Target(field, self._format.prefix(field, language, self._vocabulary), how)

    def write(self, generate: Generate, orders: Sequence[Order]) -> list[Written]:
        fields = self._searched(generate, orders)
        return [
            self._refused(order, order.refusal)
            if order.refusal
            else _written(order, fields[number])
            for number, order in enumerate(orders)
        ]

    def best_texts(self, generate: Generate, orders: Sequence[Order]) -> list[list[Text | None]]:
        """Returns each target's best text, where several may be of one field. None if refused."""
        fields = self._searched(generate, orders)
        return [
            [None] * len(order.request.targets)
            if order.refusal
            else [field.ranked()[0].text for field in fields[number]]
            for number, order in enumerate(orders)
        ]

    def _searched(self, generate: Generate, orders: Sequence[Order]) -> dict[int, list[_Field]]:
        """Returns the fields of each order that is not refused, by its index."""
        accepted = [number for number, order in enumerate(orders) if not order.refusal]
        results = generate([orders[number].request for number in accepted])
        fields = {
            number: list(self._fields(orders[number], result))
            for number, result in zip(accepted, results, strict=True)
        }
        self._search_again(generate, [field for row in fields.values() for field in row])
        return fields

    def _refused(self, order: Order, reason: str) -> Written:
        fields = [target.field for target in order.request.targets]
        empty = {x: [Alternative(() if self._vocabulary.is_list(x) else "", None)] for x in fields}
        return Written(empty, [reason])

    def _editor(self, order: Order) -> Editor:
        given = (order.article.get(field) or "" for field in (*order.given, "article"))
        read = "\n".join(each if isinstance(each, str) else "\n".join(each) for each in given)
        read = read[: _CHARACTERS_IN_TOKEN * self._spec.lengths["inputs"]]
        lost = (x for x in sorted(set(read)) if not x.isspace() and self._loses(x))
        readings = {x: self._reading(x) for x in lost}
        # It takes many steps before a model writes a new ã, and not the a that it started near.
        readings |= {x: old for x, old in self._spec.added_characters.items() if x in read}
        return Editor(order.article, read, order.language, readings)

    def _fields(self, order: Order, result: Result) -> Iterator[_Field]:
        editor = self._editor(order)
        for target, beams in zip(order.request.targets, result, strict=True):
            alone = order.request._replace(targets=[target])
            field = _Field(target.field, target.decoding, alone, editor)
            field.drafts = [self._draft(field, each) for each in beams or [NOTHING]]
            field.usable = [each for each in field.drafts if each.is_usable]
            yield field

    def _search_again(self, generate: Generate, fields: Sequence[_Field]) -> None:
        """Searches again wherever too few texts are free of loops, or differ enough."""
        looping = list(filter(_needs_ban, fields))
        requests = [with_ban(field.request, self._vocabulary) for field in looping]
        for field, (beams,) in zip(looping, generate(requests), strict=True):
            field.usable += self._sound(field, beams)
        alike = list(filter(_needs_variety, fields))
        requests = [fanned_out(field.request) for field in alike]
        for field, (beams,) in zip(alike, generate(requests), strict=True):
            field.others = self._sound(field, beams)

    def _sound(self, field: _Field, beams: Sequence[Hypothesis]) -> list[Draft]:
        """Returns the usable drafts of a second search, which forces the model's hand."""
        drafts = [self._draft(field, each) for each in beams]
        usable = [each for each in drafts if each.is_usable and each.text]
        return field.editor.without_misspellings(usable, [each.unedited for each in field.drafts])

    def _draft(self, field: _Field, found: Hypothesis) -> Draft:
        found = found._replace(
            tokens=self._format.answer(found.tokens, field.name, self._vocabulary)
        )
        ran_out = bool(found.tokens) and self._vocabulary.end_id not in found.tokens
        if not self._vocabulary.is_list(field.name):
            text = structured.decode_text(found.tokens, self._vocabulary)
            draft = Draft(text, found.score, unedited=text, ran_out=ran_out)
        elif self._tags and field.name == "keyphrases":  # They keep the list's spelling.
            tags = self._tags.decode(found.tokens)
            draft = Draft(tags, found.score, unedited=tags, ran_out=ran_out)
            return field.editor.within_limits(draft, field.name, field.how)
        else:
            listed = self._format.phrases(found.tokens, self._vocabulary)
            whole = tuple(filter(str.strip, listed[:-1] if ran_out else listed))
            draft = Draft(whole, found.score, unedited=structured.distinct(listed), ran_out=ran_out)
        return field.editor.edited(draft, field.name, field.how)


def _needs_ban(field: _Field) -> bool:
    wanted = field.how.alternatives if field.how.samples else 1
    if field.how.no_repeat_ngram is not None:
        return False
    if len(field.usable) >= wanted:
        return not field.how.samples and all(each.echoes for each in rivals(field.usable))
    # A text that ran out of tokens may have looped in the part that it lost.
    return any(field.editor.loops(each.unedited) for each in field.drafts)


def _needs_variety(field: _Field) -> bool:
    if not field.how.may_fan_out:
        return False
    return bool(field.how.top) or len(field.ranked()) < field.how.alternatives


def _written(order: Order, fields: Sequence[_Field]) -> Written:
    texts, said = {}, list(order.notes)
    for field in fields:
        chosen = field.ranked()[: field.how.alternatives]
        texts[field.name] = [
            Alternative(x.text, x.score, phrase_scores=x.phrase_scores) for x in chosen
        ]
        said.append(notes.ending(field.name, chosen[0], field.how))
    return Written(texts, list(filter(None, said)))
