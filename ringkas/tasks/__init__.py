"""The structured format, the TFDS builder, SeqIO tasks and mixtures, and the token cache."""

from typing import Any

from etils import epath


def register(
    data_dir: epath.PathLike,
    vocabulary: Any,
    *,
    language: str | None = None,
    tfds_data_dir: epath.PathLike | None = None,
) -> None:
    """Registers the `lipkey_*` and `maked_*` tasks and mixtures anew, on this corpus.

    `vocabulary` is a model's name or folder, `bytes`, or what a job passes to `extra_tasks`.
    `language` is that of the records that name none.
    """
    # Imported late: the structured format is in this folder too, and works without TensorFlow.
    from ringkas.tasks import registration

    registration.register(data_dir, vocabulary, language=language, tfds_data_dir=tfds_data_dir)
