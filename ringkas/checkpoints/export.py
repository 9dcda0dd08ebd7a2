"""`export`: writes a run's checkpoint in another tool's format."""

import importlib

from etils import epath

from ringkas.checkpoints.weights import open_weights
from ringkas.errors import UserError, unknown_name
from ringkas.files import absolute, are_copies, atomic_folder, listing

# Each format's module has `write(weights, folder)`, and `FIRST_FILE`, which is the first in place
# after an interrupted export. Only one is imported, as CTranslate2 imports torch if it can.
_FORMATS = {
    "transformers": "ringkas.checkpoints.transformers_export",
    "ctranslate2": "ringkas.checkpoints.ctranslate2_export",
}


def export(
    checkpoint: epath.PathLike, output_dir: epath.PathLike, format: str = "transformers"
) -> None:
    """Writes the weights, tokeniser and generation settings to a new or empty folder.

    `checkpoint` is a run folder, for its best checkpoint, or one `checkpoint_<step>` in it.
    `format` is `transformers` or `ctranslate2`.
    """
    if format not in _FORMATS:
        raise unknown_name("format", str(format), _FORMATS)
    writer = importlib.import_module(_FORMATS[format])
    weights = open_weights(checkpoint, ours=True)
    folder = absolute(output_dir)
    not_empty = UserError(f"{output_dir} already exists and is not empty. Name a new folder.")
    is_taken = folder.exists() and (not folder.is_dir() or listing(folder))
    if is_taken and not (folder / writer.FIRST_FILE).exists():
        raise not_empty
    with atomic_folder(folder) as staged:
        writer.write(weights, staged)
        # The same command may have been here before, and been killed.
        if folder.exists() and not are_copies(listing(folder), staged):
            raise not_empty
