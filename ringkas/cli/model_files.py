"""Keeps a command's output from replacing a file of the model that it reads."""

from collections.abc import Iterator

from etils import epath

from ringkas.files import absolute, refuse_inputs

TAGGER_FILES = ("tagger.json", "tagger.npz")
# Of a run, a tagger or an export. Users keep their predictions there too.
_PATTERNS = (
    *TAGGER_FILES,
    *("run.json", "*.gin", "metrics.jsonl", "*config.json", "tokenizer.json", "vocab.txt"),
    *("ringkas.json", "shared_vocabulary.json"),
    *("*.model", "*.safetensors", "*.bin", "*.index.json"),
)


def protect_models(output: str | None, *models: str | None) -> None:
    """Refuses an `output` that is part of one of `models`. A name on the hub has no files here."""
    if output and output != "-":
        files = (file for model in filter(None, models) for file in _files(absolute(model)))
        refuse_inputs([output], files)


def _files(model: epath.Path) -> Iterator[epath.Path]:
    if not model.is_dir():
        yield model
        return
    folder = model.parent if model.name.startswith("checkpoint_") else model
    for pattern in _PATTERNS:
        yield from folder.glob(pattern)
    for checkpoint in (*folder.glob("checkpoint_*"), *folder.glob("frozen_params")):
        for parent, _, names in checkpoint.walk():
            yield from (parent / name for name in names)
