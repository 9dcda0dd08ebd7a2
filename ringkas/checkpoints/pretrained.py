"""Loads a model that transformers saved, from a folder or the hub."""

from types import ModuleType

from ringkas.checkpoints import transformers_t5
from ringkas.models.model_files import ModelFiles
from ringkas.checkpoints.tensors import read_tensors, to_params
from ringkas.errors import UserError
from ringkas.models.network import NetworkConfig, Params, param_shapes
from ringkas.models.vocabulary import ByteVocabulary, Vocabulary

# By `model_type`. Each has `read_config`, `settle` and `places`.
_LAYOUTS = {"t5": transformers_t5, "mt5": transformers_t5}


def load_pretrained(name: str) -> tuple[NetworkConfig, Params]:
    files = ModelFiles(name)
    layout = _LAYOUTS[files.model_type(_LAYOUTS)]
    try:
        config = layout.read_config(files.json("config.json"))
    except KeyError as error:
        raise UserError(f"The config.json of {name!r} lacks the key {error}.") from error
    config, tensors = layout.settle(config, read_tensors(files))
    return config, to_params(tensors, layout.places(config), param_shapes(config.build()), name)
