"""Has either engine write articles' fields, and searches again where a text loops."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ringkas.corpus import Article
from ringkas.corpus.article import Alternative
from ringkas.decoding.second_search import Generate, with_ban
from ringkas.decoding.settings import Hypothesis, Request, Targets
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
    """Fields to write from one source."""

    article: Article
    given: Sequence[str]  # The fields that are read with the body.
    language: str  # Of the answer.
    decoding: Mapping[str, Decoding]  # By the field to write.


class Written(NamedTuple):
    texts: dict[str, list[Alternative]]  # By field: at least one, best first.
    notes: list[str]


@dataclasses.dataclass
class _Target:
    """One field of one article, while it is being written."""

    field: str
    how: Decoding
    request: Request  # For this field alone.
    editor: Editor
    drafts: list[Draft] = dataclasses.field(default_factory=list)  # Of the free search.
    usable: list[Draft] = dataclasses.field(default_factory=list)
    free_texts: list[Text] = dataclasses.field(default_factory=list)  # Before any editing.


class Writer:
    def __init__(
        self, run: ModelSpec, vocabulary: Vocabulary, format: Format, tags: TagList | None = None
    ) -> None:
        self._run, self._vocabulary, self._format, self._tags = run, vocabulary, format, tags
        self._loses = functools.cache(vocabulary.loses)
        self._reading = functools.cache(vocabulary.reading)

    def request(self, order: Order, tally: Tally | None = None) -> Request:
        """Asks for every beam, as the best one may loop."""
        vocabulary, fields = self._vocabulary, list(order.decoding)
        source = self._source(order, order.article)
        if tally:
            tally.add(source.ids, source.truncated)
        return Request(
            source=source.ids,
            prefixes=[self._format.prefix(field, order.language, vocabulary) for field in fields],
            field=fields[0],
            decodings=[
                dataclasses.replace(x, alternatives=x.width) for x in order.decoding.values()
            ],
            # The article's own character then takes its place.
            allows_unknown=vocabulary.unknown_id in source.ids and not vocabulary.is_word_piece,
        )

    def write(
        self, generate: Generate, orders: Sequence[Order], tally: Tally | None = None
    ) -> list[Written]:
        refusals = [notes.refusal(x.article, self._vocabulary, self._run.scripts) for x in orders]
        requests = [self.request(order, tally) for order in orders]
        accepted = [number for number, reason in enumerate(refusals) if not reason]
        results = generate([requests[number] for number in accepted]) if accepted else []
        targets = {
            number: list(self._targets(orders[number], requests[number], found))
            for number, found in zip(accepted, results, strict=True)
        }
        self._search_again(generate, [each for row in targets.values() for each in row])
        return [
            _refused(order, reason) if reason else self._written(order, targets[number])
            for number, (order, reason) in enumerate(zip(orders, refusals, strict=True))
        ]

    def _source(self, order: Order, article: Article) -> structured.Encoded:
        field, length = next(iter(order.decoding)), self._run.lengths["inputs"]
        return self._format.source(article, order.given, field, self._vocabulary, length)

    def _editor(self, order: Order) -> Editor:
        given = (getattr(order.article, field) or "" for field in (*order.given, "article"))
        read = "\n".join(each if isinstance(each, str) else "\n".join(each) for each in given)
        read = read[: _CHARACTERS_IN_TOKEN * self._run.lengths["inputs"]]
        lost = (x for x in sorted(set(read)) if not x.isspace() and self._loses(x))
        readings = {x: self._reading(x) for x in lost}
        # It takes many steps before a model writes a new ã, and not the a that it started near.
        readings |= {x: old for x, old in self._run.added_characters.items() if x in read}
        return Editor(order.article, read, order.language, readings)

    def _targets(self, order: Order, request: Request, results: Targets) -> Iterator[_Target]:
        editor = self._editor(order)
        for index, (field, how) in enumerate(order.decoding.items()):
            own = slice(index, index + 1)
            alone = request._replace(
                prefixes=request.prefixes[own], field=field, decodings=request.decodings[own]
            )
            target = _Target(field, how, alone, editor)
            target.free_texts = [self._decode(each, field) for each in results[index]]
            target.drafts = [self._draft(target, each) for each in results[index]]
            target.usable = [each for each in target.drafts if each.is_usable]
            yield target

    def _search_again(self, generate: Generate, targets: Sequence[_Target]) -> None:
        """Searches with a ban on repeats wherever too few texts are free of loops."""
        looping = [each for each in targets if self._needs_ban(each)]
        if not looping:
            return
        requests = [with_ban(each.request, self._vocabulary) for each in looping]
        for target, (found,) in zip(looping, generate(requests), strict=True):
            drafts = [self._draft(target, each) for each in found]
            usable = [each for each in drafts if each.is_usable and each.text]
            target.usable += target.editor.without_misspellings(usable, target.free_texts)

    def _needs_ban(self, target: _Target) -> bool:
        wanted = target.how.alternatives if target.how.samples else 1
        if target.how.no_repeat_ngram is not None:
            return False
        if len(target.usable) >= wanted:
            return not target.how.samples and all(each.echoes for each in rivals(target.usable))
        # A text that ran out of tokens may have looped in the part that it lost.
        return any(map(target.editor.loops, target.free_texts))

    def _decode(self, found: Hypothesis, field: str) -> Text:
        if self._tags and field == "keyphrases":
            return self._tags.decode(found.tokens)
        return self._format.decode(found.tokens, field, self._vocabulary)

    def _draft(self, target: _Target, found: Hypothesis) -> Draft:
        ran_out = bool(found.tokens) and self._vocabulary.end_id not in found.tokens
        if target.field != "keyphrases":
            text = self._decode(found, target.field)
        elif self._tags:
            return Draft(self._tags.decode(found.tokens), found.score, ran_out)
        else:
            listed = self._format.phrases(found.tokens, self._vocabulary)
            text = tuple(filter(str.strip, listed[:-1] if ran_out else listed))
        draft = target.editor.draft(found, text, target.field, target.how, ran_out)
        # The article's spelling may be longer than the model's.
        while not target.how.allows(draft.text):
            draft = target.editor.shortened(draft)
        return draft

    def _written(self, order: Order, targets: Sequence[_Target]) -> Written:
        said = [notes.other_language(order.article, self._run.languages)]
        if len(targets[0].request.source) >= self._run.lengths["inputs"]:
            said.append(notes.partly_read(order.article, lambda x: self._source(order, x).ids))
        texts = {}
        for target in targets:
            drafts = target.usable or [target.editor.before_loop(target.drafts[0], target.field)]
            if not target.how.samples:
                drafts = target.editor.best_first(drafts, target.how)
            chosen = drafts[: target.how.alternatives]
            texts[target.field] = [Alternative(each.text, each.score) for each in chosen]
            said.append(notes.ending(target.field, chosen[0], target.how))
        return Written(texts, list(filter(None, said)))


def _refused(order: Order, reason: str) -> Written:
    empty = {f: [Alternative(() if f == "keyphrases" else "", None)] for f in order.decoding}
    return Written(empty, [reason])
