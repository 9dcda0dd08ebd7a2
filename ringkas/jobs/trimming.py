"""Trims a training job's vocabulary to its corpus, and tells a dry run what that would save."""

import logging
from collections.abc import Iterator, Sequence

import jax

from ringkas.checkpoints.embedding_rows import with_only_rows
from ringkas.corpus.article import fields_of
from ringkas.errors import UserError
from ringkas.jobs.data import Data
from ringkas.models.network import NetworkConfig, param_shapes
from ringkas.progress import progress
from ringkas.train.sampling import Examples
from ringkas.vocabulary.base import ByteVocabulary, Vocabulary
from ringkas.vocabulary.trimming import choose_pieces, count_pieces

_logger = logging.getLogger(__name__)
_WORTH_TRIMMING = 0.25  # The share of all parameters that it must save.
SMALL_VOCABULARY = 20_000


def pieces_to_keep(vocabulary: Vocabulary, data: Data, setting: bool | int) -> list[int] | None:
    """Returns the ids that a value of TRIM_VOCABULARY keeps, or None if it keeps all."""
    if not setting:
        return None
    if isinstance(vocabulary, ByteVocabulary):
        _logger.warning("TRIM_VOCABULARY has no effect: the vocabulary is only bytes.")
        return None
    if not data.folders:
        raise UserError("TRIM_VOCABULARY keeps what a corpus needs. Name one with DATA_DIR.")
    counts = count_pieces(vocabulary, map(vocabulary.encode, _texts(data)))
    kept = choose_pieces(vocabulary, counts, None if setting is True else setting)
    _logger.info("The vocabulary keeps %s of %s pieces.", f"{len(kept):,}", f"{len(counts):,}")
    if (lost := counts.sum() - counts[kept].sum()) > 0:
        share = 100 * lost / counts.sum()
        _logger.warning("%.1f%% of the train split's tokens fall back on shorter pieces.", share)
    return kept


def trimming_advice(
    config: NetworkConfig, vocabulary: Vocabulary, tasks: Sequence[Examples]
) -> str | None:
    """Returns what trimming would save, if that is much."""
    if vocabulary.size < SMALL_VOCABULARY:
        return None
    counts = count_pieces(vocabulary, (x for task in tasks for x in (task.inputs, task.targets)))
    pieces = len(choose_pieces(vocabulary, counts))
    before, after = (
        sum(x.size for x in jax.tree.leaves(param_shapes(each.build())))
        for each in (config, with_only_rows(config, pieces + len(vocabulary.markers)))
    )
    if after > (1 - _WORTH_TRIMMING) * before:
        return None
    return (
        f"TRIM_VOCABULARY=True would keep about {pieces:,} of {len(counts):,} pieces, and "
        f"{after / before:.0%} of the parameters."
    )


def _texts(data: Data) -> Iterator[str]:
    corpora = data.open_corpora()
    for name in set(data.used_corpora()) - set(data.held_out_corpora()):
        articles = corpora.training_articles(name)
        for article in progress(articles, "trimming", unit=" articles", delay=3):
            for value in map(article.get, ("article", *fields_of([article]))):
                texts = [value] if isinstance(value, str) else value
                yield from (text.strip() for text in texts if text)
