"""Articles in; their summaries, titles and keyphrases out. It needs no TensorFlow or network."""

import collections
import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from etils import epath

from ringkas.checkpoints.run_folder import open_checkpoint
from ringkas.corpus import TARGET_FIELDS, Article
from ringkas.errors import UserError, unknown_name
from ringkas.eval.generator import Generator, Request
from ringkas.models.hardware import Hardware
from ringkas.tasks import structured
from ringkas.tasks.tally import Tally

_logger = logging.getLogger(__name__)
CHUNK = 1024  # Articles that are sorted by length together.

_Fields = tuple[str, ...]


class Predictor:
    def __init__(
        self,
        checkpoint: epath.PathLike,
        *,
        decoding: Mapping[str, Mapping[str, Any]] | None = None,
        hardware: Hardware | None = None,
    ) -> None:
        """`checkpoint` is a run folder, for its best checkpoint, or one `checkpoint_<step>` in it.

        `decoding` changes the run's settings by field, as in `{"title": {"beam_size": 1}}`.
        """
        self._run, self._step = open_checkpoint(checkpoint)
        self._description = self._run.description.with_decoding(decoding or {})
        self._hardware = hardware or Hardware()

    @property
    def fields(self) -> _Fields:
        """Those that the run was trained to write."""
        return tuple(field for field in TARGET_FIELDS if field in self._description.fields)

    def predict(
        self, articles: Iterable[Article], fields: Sequence[str] | None = None
    ) -> Iterator[Article]:
        """One prediction for each article, in order, with its id, its language and `fields`."""
        return self._stream(iter(articles), self._checked(fields))

    def _checked(self, fields: Sequence[str] | None) -> _Fields:
        task = self._description.task
        if not self.fields:
            raise UserError(
                f"The run learned {task}, whose inputs are not our articles. Use `ringkas infer`."
            )
        for field in fields or ():
            if field not in TARGET_FIELDS:
                raise unknown_name("field", field, TARGET_FIELDS)
            if field not in self.fields:
                raise UserError(
                    f"The run learned {task}, which writes {', '.join(self.fields)} and no "
                    f"{field}. Ask for those, or train on lipkey_multitask_all."
                )
        return tuple(dict.fromkeys(fields or self.fields))

    @cached_property
    def _generator(self) -> Generator:
        params = self._run.restore_params(self._step, self._hardware.mesh())
        return Generator(self._description, self._run.vocabulary, params, self._hardware)

    def _stream(self, articles: Iterator[Article], fields: _Fields) -> Iterator[Article]:
        tally = Tally(self._run.vocabulary.unknown_id)
        lacking: collections.Counter[str] = collections.Counter()
        while chunk := list(itertools.islice(articles, CHUNK)):
            # Fields that read the same source share its encoder pass.
            groups: dict[tuple[_Fields, _Fields], list[int]] = collections.defaultdict(list)
            for index, article in enumerate(chunk):
                contexts = {field: self._context(article, field) for field in fields}
                for given in set(contexts.values()):
                    groups[given, tuple(f for f in fields if contexts[f] == given)].append(index)
                read = {"article"}.union(*contexts.values())
                lacking.update(name for name in read if not structured.has_field(article, name))
            written: list[dict[str, Any]] = [{} for _ in chunk]
            for (given, targets), members in groups.items():
                rows = self._write([chunk[index] for index in members], given, targets, tally)
                for index, row in zip(members, rows, strict=True):
                    written[index] |= row
            for article, values in zip(chunk, written, strict=True):
                yield Article(article.id, self._language(article), **values)
        tally.report("predict")
        for name, count in sorted(lacking.items()):
            result = "got empty predictions" if name == "article" else "were read without it"
            _logger.warning(
                "%d articles have no %r, which the run reads; they %s.", count, name, result
            )

    def _context(self, article: Article, field: str) -> _Fields:
        """Of the sources that taught `field`, the fullest that the article can supply."""

        def fit(given: Sequence[str]) -> tuple[int, int]:
            return sum(not structured.has_field(article, name) for name in given), -len(given)

        return tuple(min(self._description.fields[field], key=fit))

    def _language(self, article: Article) -> str:
        return self._description.translates.get(article.language, article.language)

    def _write(
        self, articles: Sequence[Article], given: _Fields, fields: _Fields, tally: Tally
    ) -> Iterator[dict[str, Any]]:
        vocabulary, length = self._run.vocabulary, self._description.lengths["inputs"]
        requests = []
        for article in articles:
            source = structured.encode_source(article, given, vocabulary, length)
            tally.add(*source)
            language = self._language(article)
            prefixes = [vocabulary.target_prefix(field, language) for field in fields]
            requests.append(Request(source.ids, prefixes))
        for targets in self._generator(requests):
            pairs = zip(fields, targets, strict=True)
            yield {field: structured.decode_field(ids, field, vocabulary) for field, ids in pairs}
