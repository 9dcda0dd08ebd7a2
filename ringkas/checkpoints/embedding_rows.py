"""Adds and removes the rows of a network's embeddings, as its vocabulary grows or is trimmed."""

import dataclasses
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import numpy as np

from ringkas.models.masked_lm import MaskedLMConfig
from ringkas.models.network import NetworkConfig, Params, boxed_shapes
from ringkas.vocabulary.base import MARKERS, Vocabulary
from ringkas.vocabulary.extension import Extension

# Pretraining teaches a model never to write a spare row. If a marker starts as a related word,
# `<sep>` is written from the first steps, and the decoder can tell the three targets apart.
_RELATED_WORDS = dict(zip(MARKERS, ("summary", "title", "keywords", "article", "a;"), strict=True))
_ROW_MULTIPLE = 128  # So that a grown matrix still divides over a mesh.
# As a share of the old rows' spread. A model must be able to tell the new pieces apart at once.
_NOISE, _NOISE_IF_UNRELATED = 0.25, 0.7


def with_marker_rows(config: NetworkConfig, vocabulary: Vocabulary) -> NetworkConfig:
    """Returns `config` with enough embedding rows for the markers. It never removes a row."""
    if config.vocab_size >= vocabulary.size:
        return config
    return with_only_rows(config, vocabulary.size)


def with_only_rows(config: NetworkConfig, tokens: int) -> NetworkConfig:
    """Returns `config` with as few embedding rows as suit this many tokens."""
    return dataclasses.replace(config, vocab_size=-(-tokens // _ROW_MULTIPLE) * _ROW_MULTIPLE)


def with_mask_id(config: NetworkConfig, vocabulary: Vocabulary) -> NetworkConfig:
    """Tells a masked model its mask token's row, which trimming moves."""
    if not isinstance(config, MaskedLMConfig):
        return config
    return dataclasses.replace(config, mask_id=vocabulary.mask_id)


def keep_rows(
    config: NetworkConfig, params: Params, ids: Sequence[int]
) -> tuple[NetworkConfig, Params]:
    """Returns the config and the parameters of a model that has only the tokens `ids`."""
    config = with_only_rows(config, len(ids))
    return config, _map_rows(lambda old: _padded(old[list(ids)], config.vocab_size), config, params)


def add_markers(config: NetworkConfig, params: Params, vocabulary: Vocabulary) -> Params:
    """Grows each vocabulary axis to `config.vocab_size`, and initialises the markers' rows."""

    def fill(old: np.ndarray) -> np.ndarray:
        new = _padded(old, config.vocab_size)
        for marker, word in _RELATED_WORDS.items():
            ids = vocabulary.encode(word)
            # Alone, a semicolon would bring a word-start piece with it.
            new[vocabulary.marker_id(marker)] = new[ids[-1:] if word == "a;" else ids].mean(0)
        return new

    return params if vocabulary.has_trained_markers else _map_rows(fill, config, params)


def add_field_markers(
    config: NetworkConfig, params: Params, old: Vocabulary, new: Vocabulary
) -> tuple[NetworkConfig, Params]:
    """Gives each of `new`'s own fields the row of its marker in `old`, or else its name's mean."""
    grown = with_marker_rows(config, new)

    def fill(before: np.ndarray) -> np.ndarray:
        rows = _padded(before, grown.vocab_size)
        for field in new.own_fields:
            ids = new.encode(field.replace("_", " "))
            if field in old.own_fields:
                ids = [old.target_marker_ids[field]]
            rows[new.target_marker_ids[field]] = before[ids].mean(0)
        return rows

    return grown, _map_rows(fill, config, params) if new.own_fields else params


def add_pieces(
    config: NetworkConfig, params: Params, extension: Extension
) -> tuple[NetworkConfig, Params]:
    """Gives the new pieces rows near their related ones, and moves the markers' rows after them."""
    vocabulary, related = extension.vocabulary, extension.related
    first = vocabulary.first_marker_id - len(related)
    grown = with_marker_rows(config, vocabulary)

    def fill(old: np.ndarray) -> np.ndarray:
        new = _padded(old, grown.vocab_size)
        random, spread = np.random.default_rng(0), old[:first].std(0)
        for row, ids in enumerate(related, first):
            share = _NOISE_IF_UNRELATED if ids == [vocabulary.unknown_id] else _NOISE
            new[row] = old[ids].mean(0) + share * spread * random.standard_normal(old.shape[1:])
        new[vocabulary.first_marker_id : vocabulary.size] = old[
            first : first + len(vocabulary.markers)
        ]
        return new

    return grown, _map_rows(fill, config, params) if related else params


def _padded(old: np.ndarray, rows: int) -> np.ndarray:
    """Returns a copy with this many rows. New ones are the mean, which no logit favours."""
    new = np.empty((rows, *old.shape[1:]), old.dtype)
    new[: len(old)], new[len(old) :] = old, old.mean(0)
    return new


def _map_rows(
    change: Callable[[np.ndarray], np.ndarray], config: NetworkConfig, params: Params
) -> Params:
    """Changes each parameter that has a vocabulary axis. `change` sees that axis first."""

    def apply(box: nn.Partitioned, value: np.ndarray) -> np.ndarray:
        if "vocab" not in box.names:
            return value
        axis = box.names.index("vocab")
        return np.moveaxis(change(np.moveaxis(value, axis, 0)), 0, axis)

    boxes = boxed_shapes(config.build())
    present = {name: boxes[name] for name in params}
    return jax.tree.map(apply, present, params, is_leaf=lambda x: isinstance(x, nn.Partitioned))
