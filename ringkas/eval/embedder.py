"""An encoder's vectors for texts: for Focus and Coverage, and for the `embedding` method."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ringkas.checkpoints.weights import Weights, open_weights
from ringkas.devices.attention import Packing
from ringkas.hub import ModelFiles
from ringkas.models.network import Network, Params

_logger = logging.getLogger(__name__)
_BATCH_TOKENS = 512
_MAX_LENGTH = 512
_MANY_UNKNOWN = 0.15


class Embedder:
    """Embeds texts in float32, so that scores repeat. The model loads at the first use."""

    def __init__(self, name: str) -> None:
        """`name` is a model's on the hub, a transformers folder or one of our runs."""
        self._name, self._warned = name, False

    def means(self, texts: Sequence[str], language: str) -> np.ndarray:
        """Returns [texts, embed]: the mean of the last layer's vectors."""
        found = dict(self._run(_means, self._tokenise(texts, language)))
        return np.stack([found[index] for index in range(len(texts))])

    def layers(self, texts: Sequence[str], layers: tuple[int, ...]) -> list[np.ndarray]:
        """Returns each text's [layers, tokens, embed], special tokens included. It needs BERT."""
        rows = self._tokenise(texts, "")
        found = dict(self._run(functools.partial(_layers, layers=layers), rows))
        return [found[index][:, : len(row)] for index, row in enumerate(rows)]

    @cached_property
    def _weights(self) -> Weights:
        return open_weights(self._name)

    @cached_property
    def _model(self) -> tuple[Network, Params]:
        config, params = self._weights.read()
        return config.build(), jax.device_put(config.select(params, *config.encoder_groups))

    @cached_property
    def _max_length(self) -> int:
        """The most tokens to embed. sentence-transformers' models state their own limit."""
        files, name = ModelFiles(self._name), "sentence_bert_config.json"
        stated = files.json(name).get("max_seq_length") if files.find(name) else None
        return min(stated or _MAX_LENGTH, self._model[0].config.max_length or _MAX_LENGTH)

    def _tokenise(self, texts: Sequence[str], language: str) -> list[list[int]]:
        vocabulary = self._weights.vocabulary
        opening, unknown = vocabulary.opening(language), vocabulary.unknown_id
        rows = [
            vocabulary.encode(text.strip())[: self._max_length - len(opening) - 1] for text in texts
        ]
        if not self._warned and any(r.count(unknown) > 2 + _MANY_UNKNOWN * len(r) for r in rows):
            self._warned = True
            _logger.warning(
                "Many tokens of some texts are unknown to %s, which probably lacks their script. "
                "Its results for those texts mean little.",
                self._name,
            )
        return [[*opening, *row, vocabulary.end_id] for row in rows]

    def _run(
        self, function: Callable[..., Array], rows: Sequence[list[int]]
    ) -> Iterator[tuple[int, np.ndarray]]:
        def width(index: int) -> int:
            return max(8, 1 << (len(rows[index]) - 1).bit_length())

        for padded, group in itertools.groupby(sorted(range(len(rows)), key=width), width):
            while members := list(itertools.islice(group, _BATCH_TOKENS // padded)):
                tokens = np.zeros((_BATCH_TOKENS // padded, padded), np.int32)
                mask = np.zeros(tokens.shape, bool)
                for line, index in enumerate(members):
                    tokens[line, : len(rows[index])] = rows[index]
                    mask[line, : len(rows[index])] = True
                yield from zip(
                    members, np.asarray(function(*self._model, tokens, mask)), strict=False
                )


@functools.partial(jax.jit, static_argnums=0)
def _means(network: Network, params: Params, tokens: Array, mask: Array) -> Array:
    encoded = network.bind({"params": params}).encode(tokens, Packing.of_mask(mask))
    return encoded.mean(1, where=mask[..., None])


@functools.partial(jax.jit, static_argnames=("network", "layers"))
def _layers(
    network: Network, params: Params, tokens: Array, mask: Array, layers: tuple[int, ...]
) -> Array:
    states = network.bind({"params": params}).hidden_states(tokens, Packing.of_mask(mask))
    return jnp.stack([states[layer] for layer in layers], 1)
