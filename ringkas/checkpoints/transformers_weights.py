"""A model that transformers saved, in a folder or on the hub, as a source of weights."""

from functools import cached_property
from types import ModuleType

from ringkas.checkpoints import (
    transformers_bart,
    transformers_bert,
    transformers_llama,
    transformers_masked_lm,
    transformers_t5,
    transformers_t5gemma2,
)
from ringkas.checkpoints.pretrained import PretrainedWeights
from ringkas.checkpoints.tensors import read_tensors, to_params
from ringkas.errors import UserError
from ringkas.hub import ModelFiles
from ringkas.models.masked_lm import MaskedLMConfig
from ringkas.models.network import NetworkConfig, Params, param_shapes
from ringkas.vocabulary.base import Vocabulary
from ringkas.vocabulary.pretrained import EXPORTED_OPTIONS, load_vocabulary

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
    "roberta": transformers_masked_lm,
    "xlm-roberta": transformers_masked_lm,
    "masked_lm": transformers_masked_lm,
    "llama": transformers_llama,
    "qwen2": transformers_llama,
    "qwen3": transformers_llama,
    "gemma3_text": transformers_llama,
    "t5gemma2": transformers_t5gemma2,
}
# Keys in an export's config.json.
MARKER_IN_SOURCE, OWN_FIELDS = "ringkas_marker_in_source", "ringkas_fields"


class TransformersWeights(PretrainedWeights):
    @cached_property
    def vocabulary(self) -> Vocabulary:
        vocabulary = load_vocabulary(self.name)
        if not vocabulary.has_trained_markers:
            return vocabulary
        return vocabulary.with_fields(ModelFiles(self.name).json("config.json").get(OWN_FIELDS, {}))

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
        return load_config(self.name, masked=self._is_masked)

    def read_stored(self) -> tuple[NetworkConfig, Params]:
        return load_pretrained(self.name, masked=self._is_masked)

    @property
    def _is_masked(self) -> bool:
        return isinstance(self._hints.config, MaskedLMConfig)


def load_config(name: str, masked: bool = False) -> NetworkConfig:
    """Reads a model's sizes without its weights. If `masked`, BERT keeps its own head."""
    files = ModelFiles(name)
    kind = files.model_type([each for each in LAYOUTS if each != MaskedLMConfig.family])
    theirs = files.json("config.json")
    if kind == "bert" and (masked or EXPORTED_OPTIONS in theirs):
        kind = MaskedLMConfig.family
    try:
        return LAYOUTS[kind].read_config(theirs)
    except KeyError as error:
        raise UserError(f"The config.json of {name!r} lacks the key {error}.") from error


def load_pretrained(name: str, masked: bool = False) -> tuple[NetworkConfig, Params]:
    """Returns the model's config and parameters. Only the tensors show whether its head is tied."""
    config = load_config(name, masked)
    layout = LAYOUTS[config.family]
    config, tensors = layout.after_import(config, read_tensors(ModelFiles(name)))
    shapes = param_shapes(config.build())
    return config, to_params(tensors, layout.tensor_names(config), shapes, name, torch=True)
