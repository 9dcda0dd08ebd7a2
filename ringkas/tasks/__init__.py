"""The structured format, the TFDS builder, SeqIO tasks and mixtures, and the token cache."""

from typing import Any

from etils import epath

from ringkas.corpus import open_corpus


def register(
    data_dir: epath.PathLike,
    vocabulary: Any,
    *,
    tfds_data_dir: epath.PathLike | None = None,
    marker_in_source: bool = False,
    **reading: Any,
) -> None:
    """Registers the `lipkey_*` and `maked_*` tasks and mixtures anew, on this corpus.

    `vocabulary` is a `seqio.SentencePieceVocabulary`, a model's name or folder, `bytes`, or what a
    job passes to `extra_tasks`. With `marker_in_source`, the inputs say which field to write, as
    T5X needs. `reading` holds the options of `open_corpus`, such as `language` and `columns`.
    """
    # Imported late: the structured format is in this folder too, and works without TensorFlow.
    from ringkas.tasks import registry
    from ringkas.tasks.catalogue import UNNAMED
    from ringkas.tasks.formats import Format

    corpora = {UNNAMED: open_corpus(data_dir, **reading)}
    registry.register(corpora, vocabulary, Format(marker_in_source), tfds_data_dir=tfds_data_dir)
