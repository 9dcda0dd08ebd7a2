"""A model that transformers saved, in a folder or on the hub, as a source of weights."""

from functools import cached_property
from types import ModuleType

from ringkas.checkpoints import transformers_bart, transformers_bert, transformers_t5
from ringkas.checkpoints.pretrained import PretrainedWeights
from ringkas.checkpoints.tensors import read_tensors, to_params
from ringkas.errors import UserError
from ringkas.hub import ModelFiles
from ringkas.models.network import NetworkConfig, Params, param_shapes
from ringkas.vocabulary.base import Vocabulary
from ringkas.vocabulary.pretrained import load_vocabulary

# By transformers' `model_type`, or by our family's name. Each module has these functions:
#   read_config, write_config: convert a config.json to our config, and back.
#   tensor_names: maps each of our parameter paths to its tensor.
#   after_import: renames a file's tensors, and drops those that no parameter takes.
#   before_export: adds the tensors that transformers expects and that we have no parameter for.
LAYOUTS: dict[str, ModuleType] = {
    "t5": transformers_t5,
    "mt5": transformers_t5,
    "bart": transformers_bart,
    "mbart": transformers_bart,
    "bert": transformers_bert,
    "encoder-decoder": transformers_bert,
}
MARKER_IN_SOURCE = "ringkas_marker_in_source"  # A key in an export's config.json.


class TransformersWeights(PretrainedWeights):
    @cached_property
    def vocabulary(self) -> Vocabulary:
        return load_vocabulary(self.name)

    @cached_property
    def has_markers(self) -> bool:
        return self.vocabulary.has_trained_markers

    @cached_property
    def marker_in_source(self) -> bool:
        if not self.has_markers:
            return self._hints.marker_in_source
        return ModelFiles(self.name).json("config.json").get(MARKER_IN_SOURCE, False)

    @cached_property
    def stored_config(self) -> NetworkConfig:
        return load_config(self.name)

    def read_stored(self) -> tuple[NetworkConfig, Params]:
        return load_pretrained(self.name)


def load_config(name: str) -> NetworkConfig:
    """Reads the sizes of the model `name` without its weights."""
    files = ModelFiles(name)
    try:
        return LAYOUTS[files.model_type(LAYOUTS)].read_config(files.json("config.json"))
    except KeyError as error:
        raise UserError(f"The config.json of {name!r} lacks the key {error}.") from error


def load_pretrained(name: str) -> tuple[NetworkConfig, Params]:
    """Returns the model's config and parameters. Only the tensors show whether its head is tied."""
    config = load_config(name)
    layout = LAYOUTS[config.family]
    config, tensors = layout.after_import(config, read_tensors(ModelFiles(name)))
    shapes = param_shapes(config.build())
    return config, to_params(tensors, layout.tensor_names(config), shapes, name, torch=True)
