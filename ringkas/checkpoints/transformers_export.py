"""Writes a model as a folder that transformers loads."""

import functools
import json
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath
from flax import traverse_util
from tokenizers import Tokenizer

from ringkas.checkpoints.model_card import model_card
from ringkas.checkpoints.tensors import is_transposed
from ringkas.checkpoints.transformers_weights import LAYOUTS, MARKER_IN_SOURCE, OWN_FIELDS
from ringkas.checkpoints.weights import Weights
from ringkas.models.network import NetworkConfig, Params
from ringkas.spec.decoding import OTHER, Decoding
from ringkas.spec.model import ModelSpec
from ringkas.vocabulary.base import ByteVocabulary, Vocabulary
from ringkas.vocabulary.export import exported_tokenizer
from ringkas.vocabulary.pretrained import EXPORTED_OPTIONS

FIRST_FILE = "README.md"
_LOOP_TOKENS, _LOOP_BYTES = 16, 64


def write(weights: Weights, folder: epath.Path) -> None:
    spec, vocabulary = weights.spec, weights.vocabulary
    config, params = weights.read()
    fields = [field for field in vocabulary.target_marker_ids if field in spec.fields] or [OTHER]
    tokenizer = exported_tokenizer(vocabulary, config.vocab_size)
    roles = _roles(vocabulary, tokenizer)
    tokenizer_config = _tokenizer_config(roles, spec)
    generation = functools.partial(_generation, spec, vocabulary, config)
    json_files = {
        "config.json": {
            **_token_ids(vocabulary),
            **LAYOUTS[config.family].write_config(config),
            "tokenizer_class": tokenizer_config["tokenizer_class"],  # CTranslate2 reads it here.
            EXPORTED_OPTIONS: roles,
            **({MARKER_IN_SOURCE: True} if spec.marker_in_source else {}),
            **({OWN_FIELDS: spec.own_fields} if spec.own_fields else {}),
        },
        "tokenizer_config.json": tokenizer_config,
        "generation_config.json": generation(fields),
        **{f"generation_{field}.json": generation([field]) for field in fields},
    }
    (folder / "model.safetensors").write_bytes(_safetensors(config, params))
    (folder / "tokenizer.json").write_text(tokenizer.to_str())
    (folder / "README.md").write_text(model_card(config, spec, roles, fields, weights.step))
    for name, content in json_files.items():
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")


def _safetensors(config: NetworkConfig, params: Params) -> bytes:
    layout = LAYOUTS[config.family]
    flat = traverse_util.flatten_dict(params, sep="/")
    tensors = {
        name: flat[path].T if is_transposed(path) else flat[path]
        for path, name in layout.tensor_names(config).items()
    }
    tensors = layout.before_export(config, tensors)
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    return safetensors.numpy.save(contiguous, {"format": "pt"})


def _roles(vocabulary: Vocabulary, tokenizer: Tokenizer) -> dict[str, Any]:
    """Returns the options with which `TokenizersVocabulary` reads the exported tokeniser."""
    roles = ("pad", "start", "end", "unknown")
    named = {role: tokenizer.id_to_token(getattr(vocabulary, f"{role}_id")) for role in roles}
    return {**vocabulary.options, **named}


def _tokenizer_config(roles: dict[str, Any], spec: ModelSpec) -> dict[str, Any]:
    # The plain class uses `tokenizer.json` as it is. mBART's adds the language id.
    kind = "MBart50Tokenizer" if roles.get("languages") else "PreTrainedTokenizerFast"
    return {
        "tokenizer_class": kind,
        "bos_token": "<s>" if roles.get("languages") else roles.get("opening"),  # For CTranslate2.
        "pad_token": roles["pad"],
        "eos_token": roles["end"],
        "unk_token": roles["unknown"],
        "model_max_length": spec.lengths["inputs"],
        "model_input_names": ["input_ids", "attention_mask"],
    }


def _token_ids(vocabulary: Vocabulary) -> dict[str, int]:
    return {
        "pad_token_id": vocabulary.pad_id,
        "bos_token_id": vocabulary.start_id,  # The default may lie past a trimmed vocabulary.
        "eos_token_id": vocabulary.end_id,
        "decoder_start_token_id": vocabulary.start_id,
    }


def _generation(
    spec: ModelSpec, vocabulary: Vocabulary, config: NetworkConfig, fields: list[str]
) -> dict[str, Any]:
    """Returns the first field's generation config. It allows the tokens of all the `fields`."""
    field = fields[0]
    banned = np.all([vocabulary.banned(each, config.vocab_size) for each in fields], axis=0)
    decoding = spec.decoding[field]
    prefix = [] if field == OTHER else vocabulary.target_prefix(field, vocabulary.any_language)
    settings: dict[str, Any] = _token_ids(vocabulary)
    if len(prefix) == 1 and config.has_encoder:  # Then `generate` needs no `decoder_input_ids`.
        settings["forced_bos_token_id"], banned[prefix[0]] = prefix[0], False
    beams = 1 if decoding.samples else decoding.width
    if decoding.samples:
        settings["do_sample"] = True
        settings["temperature"] = decoding.temperature or 1.0
        settings["top_k"] = decoding.top_k or 0
        settings["top_p"] = decoding.top_p or 1.0
    if beams > 1:  # transformers refuses these in a greedy search.
        settings["length_penalty"] = decoding.length_penalty
        settings["early_stopping"] = decoding.early_stopping
    return settings | {
        "num_beams": beams,
        # Without an encoder, transformers would also ban whatever the article says.
        "no_repeat_ngram_size": _ban_size(decoding, vocabulary) if config.has_encoder else 0,
        "min_new_tokens": decoding.min_length,
        "max_new_tokens": spec.lengths["targets"] - len(prefix),
        "suppress_tokens": np.flatnonzero(banned).tolist(),
    }


def _ban_size(decoding: Decoding, vocabulary: Vocabulary) -> int:
    """transformers cannot search twice. By default it bans only a repeat as long as a loop."""
    if decoding.no_repeat_ngram is not None:
        return decoding.no_repeat_ngram
    return _LOOP_BYTES if isinstance(vocabulary, ByteVocabulary) else _LOOP_TOKENS
