"""`corpus stats`: joins the reader, the statistics, the worker pool and a model's tokeniser."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from etils import epath

from ringkas.checkpoints.weights import is_ours, open_weights
from ringkas.corpus import Article, open_corpus, read_articles
from ringkas.corpus.folder import is_corpus
from ringkas.corpus.stats import TokenCount, describe
from ringkas.errors import UserError, require_number, unknown_name
from ringkas.extract.parallel import map_articles
from ringkas.spec.model import DEFAULT_LENGTHS
from ringkas.tasks.structured import SHORTEST_LENGTH, encode_source, encode_target
from ringkas.vocabulary.base import Vocabulary
from ringkas.vocabulary.pretrained import load_vocabulary


def corpus_stats(
    sources: epath.PathLike | Sequence[epath.PathLike],
    *,
    model: str | None = None,
    lengths: Mapping[str, int] | None = None,
    workers: int | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Returns what `--json` prints for a corpus folder, a file, or one file for each split.

    `model` is a hub name, a model's folder or a run. `lengths` may set its `inputs` and `targets`.
    `reading` holds the options of `read_articles`, such as `language`.
    """
    if workers is not None:
        require_number("--workers", workers, int, least=1)
    if lengths and not model:
        raise UserError("Lengths are counted in a model's tokens. Add --model.")
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    splits = _splits([os.fspath(source) for source in listed], reading)
    mapper = functools.partial(map_articles, label="Describing", workers=workers)
    if not model:
        return describe(splits, map_articles=mapper)
    counter = _token_counter(model, lengths or {})
    described = describe(splits, tokenise=counter, map_articles=mapper)
    return described | {"model": {"name": model, "lengths": dict(counter.lengths)}}


def _splits(names: Sequence[str], reading: Mapping[str, Any]) -> dict[str, Iterable[Article]]:
    if len(names) == 1 and is_corpus(names[0]):
        corpus = open_corpus(names[0], **reading)
        return {split: corpus.read_verbatim(split) for split in corpus.splits}
    short = [epath.Path(name).name for name in names]
    labels = short if len(set(short)) == len(short) else names
    return {
        label: read_articles(name, **reading) for label, name in zip(labels, names, strict=True)
    }


@dataclass(frozen=True)
class _TokenCounter:
    """Counts a field's tokens with the code that prepares training examples."""

    vocabulary: Vocabulary
    lengths: Mapping[str, int]

    def __call__(self, article: Article, field: str) -> TokenCount:
        vocabulary = self.vocabulary
        if field == "article":
            ids, truncated = encode_source(article, (), vocabulary, self.lengths["inputs"])
        else:
            ids, truncated = encode_target(article, field, vocabulary, self.lengths["targets"])
        text = [
            i for i in ids if i < vocabulary.first_marker_id and i not in vocabulary.control_ids
        ]
        return TokenCount(len(text), text.count(vocabulary.unknown_id), truncated)


def _token_counter(model: str, lengths: Mapping[str, int]) -> _TokenCounter:
    """Loads the vocabulary of `model`, and if it is a run its lengths too, but no weights."""
    for name, length in lengths.items():
        if name not in DEFAULT_LENGTHS:
            raise unknown_name("length", name, DEFAULT_LENGTHS)
        require_number(f"The length of {name}", length, int, least=SHORTEST_LENGTH)
    if is_ours(model):
        weights = open_weights(model)
        return _TokenCounter(weights.vocabulary, {**weights.spec.lengths, **lengths})
    return _TokenCounter(load_vocabulary(model), {**DEFAULT_LENGTHS, **lengths})
