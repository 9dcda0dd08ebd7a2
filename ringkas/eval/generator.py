"""Sources to targets, as token ids, in padded batches on a mesh."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

from ringkas.checkpoints.description import OTHER, RunDescription
from ringkas.models import partitioning
from ringkas.models.generation import encode, generate
from ringkas.models.hardware import Hardware
from ringkas.models.memory import memory_explained
from ringkas.models.network import Memory, Params
from ringkas.models.vocabulary import ARTICLE, Vocabulary
from ringkas.progress import progress

_SOURCE_MULTIPLE = 128  # Each padded length costs a compilation.


class Request(NamedTuple):
    source: Sequence[int]
    prefixes: Sequence[Sequence[int]]  # One for each target.


class Generator:
    def __init__(
        self,
        description: RunDescription,
        vocabulary: Vocabulary,
        params: Params,
        hardware: Hardware,
    ) -> None:
        self._description, self._vocabulary = description, vocabulary
        self._network, self._mesh = hardware.network(description.model), hardware.mesh()
        self._batch_size = hardware.decode_batch_size * self._mesh.shape["data"]
        shardings = partitioning.param_shardings(self._network, self._mesh)
        prepare = jax.jit(_rounded, static_argnums=1, out_shardings=shardings)
        self._params = prepare(params, self._network.dtype)

    @memory_explained("Lower Hardware.decode_batch_size or Decoding.beam_size.")
    def __call__(self, requests: Sequence[Request]) -> list[list[list[int]]]:
        """For each request, the tokens after each prefix. All must ask for the same fields."""
        outputs: list[list[list[int]]] = [[[] for _ in each.prefixes] for each in requests]
        # From no text a model could only invent, so an empty article gets empty targets.
        order = [i for i, each in enumerate(requests) if self._has_text(each.source)]
        order.sort(key=lambda i: -len(requests[i].source))
        data_devices = self._mesh.shape["data"]
        rows = min(self._batch_size, -(-len(order) // data_devices) * data_devices)
        with progress(total=len(order), unit=" articles", delay=2, leave=False) as bar:
            for start in range(0, len(order), self._batch_size):
                members = order[start : start + rows]
                # Copies of the shortest fill the last batch, and end when it does.
                batch = [requests[i] for i in members + members[-1:] * (rows - len(members))]
                memory = self._encode([each.source for each in batch])
                for target, prefixes in enumerate(zip(*(r.prefixes for r in batch), strict=True)):
                    for i, tokens in zip(members, self._generate(memory, prefixes), strict=False):
                        outputs[i][target] = tokens
                bar.update(len(members))
        return outputs

    def _has_text(self, source: Sequence[int]) -> bool:
        return list(source[-2:-1]) != [self._vocabulary.marker_id(ARTICLE)]

    def _encode(self, sources: Sequence[Sequence[int]]) -> Memory:
        lengths = np.array([len(source) for source in sources])
        width = -(-lengths.max() // _SOURCE_MULTIPLE) * _SOURCE_MULTIPLE
        mask = np.arange(min(width, self._description.lengths["inputs"])) < lengths[:, None]
        tokens = np.full(mask.shape, self._vocabulary.pad_id, np.int32)
        tokens[mask] = np.concatenate(sources)
        return encode(self._network, self._params, *self._put((tokens, mask)))

    def _generate(self, memory: Memory, prefixes: Sequence[Sequence[int]]) -> list[list[int]]:
        vocabulary, description = self._vocabulary, self._description
        markers = vocabulary.target_marker_ids
        field = next((field for field, i in markers.items() if i in prefixes[0]), OTHER)
        tokens = generate(
            self._network,
            self._params,
            memory,
            self._put(np.array([[vocabulary.start_id, *row] for row in prefixes], np.int32)),
            vocabulary.banned(field, description.model.vocab_size),
            max_length=description.lengths["targets"] - len(prefixes[0]),
            end_id=vocabulary.end_id,
            decoding=description.decoding[field],
        )
        return multihost_utils.process_allgather(tokens, tiled=True).tolist()

    def _put(self, arrays: Any) -> Any:
        return partitioning.put(arrays, partitioning.by_article(self._mesh))


def _rounded(params: Params, dtype: str) -> Params:
    """Rounded and gathered once, or every decoding step would do it."""
    return jax.tree.map_with_path(
        lambda path, x: x.astype(dtype) if path[-1].key == "kernel" else x, params
    )
