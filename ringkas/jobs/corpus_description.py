"""`corpus stats`: joins the reader, the statistics, the worker pool and a model's tokeniser."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from etils import epath

from ringkas.corpus import Article, open_corpus, read_articles
from ringkas.corpus.folder import is_corpus
from ringkas.corpus.stats import describe
from ringkas.errors import UserError, require_number
from ringkas.extract.parallel import map_articles


def corpus_stats(
    sources: epath.PathLike | Sequence[epath.PathLike],
    *,
    model: str | None = None,
    lengths: Mapping[str, int] | None = None,
    workers: int | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """What `--json` prints, for a corpus folder, a file, or files that each count as a split.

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
    from ringkas.jobs.corpus_tokens import load_token_counter

    counter = load_token_counter(model, lengths or {})
    described = describe(splits, tokenise=counter, map_articles=mapper)
    return described | {"model": {"name": model, "lengths": dict(counter.lengths)}}


def _splits(names: Sequence[str], reading: Mapping[str, Any]) -> dict[str, Iterable[Article]]:
    if len(names) == 1 and is_corpus(names[0]):
        corpus = open_corpus(names[0], **reading)
        return {split: corpus.read(split) for split in corpus.splits}
    short = [epath.Path(name).name for name in names]
    labels = short if len(set(short)) == len(short) else names
    return {
        label: read_articles(name, **reading) for label, name in zip(labels, names, strict=True)
    }
