"""Loads a model that transformers saved, from a folder or the hub."""

from types import ModuleType

from ringkas.checkpoints import transformers_t5
from ringkas.checkpoints.model_files import ModelFiles
from ringkas.checkpoints.tensors import read_tensors, to_params
from ringkas.errors import UserError
from ringkas.models.network import NetworkConfig, Params, param_shapes
from ringkas.models.vocabulary import ByteVocabulary, Vocabulary

# By `model_type`. Each has `read_config`, `read_vocabulary`, `settle` and `places`.
_LAYOUTS = {"t5": transformers_t5, "mt5": transformers_t5}


def load_vocabulary(name: str) -> Vocabulary:
    """The vocabulary of a model on the hub or in a folder; or, for `bytes`, UTF-8 bytes."""
    if name == "bytes":
        return ByteVocabulary()
    files = ModelFiles(name)
    try:
        return _layout(files).read_vocabulary(files)
    except (RuntimeError, ValueError) as error:
        raise UserError(
            f"The tokeniser of {name!r} is damaged ({error}). Save it again."
        ) from error


def load_pretrained(name: str) -> tuple[NetworkConfig, Params]:
    files = ModelFiles(name)
    layout = _layout(files)
    try:
        config = layout.read_config(files.json("config.json"))
    except KeyError as error:
        raise UserError(f"The config.json of {name!r} lacks the key {error}.") from error
    config, tensors = layout.settle(config, read_tensors(files))
    return config, to_params(tensors, layout.places(config), param_shapes(config.build()), name)


def _layout(files: ModelFiles) -> ModuleType:
    model_type = files.json("config.json").get("model_type", "")
    if model_type not in _LAYOUTS:
        raise UserError(
            f"{files.name!r} is a model of type {model_type!r}. "
            f"Use one of these types: {', '.join(_LAYOUTS)}."
        )
    return _LAYOUTS[model_type]
