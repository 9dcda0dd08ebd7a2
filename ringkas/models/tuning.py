"""Training part of a network: frozen parameter groups, and low-rank adapters (Hu et al., 2021).

A frozen matrix `W` may have two factors beside it, and then acts as `W + lora_a @ lora_b`. The
embeddings of markers and added pieces are trained so too, with a fixed factor that selects them.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from jax.sharding import Mesh

from ringkas.devices.partitioning import abstract, replicated
from ringkas.models.layers import FACTORS, Dense, Path
from ringkas.models.network import (
    NetworkConfig,
    Params,
    boxed_shapes,
    param_shapes,
    param_shardings,
)

_A, _B = FACTORS


@dataclass(frozen=True)
class Tuning:
    """What a run trains. By default that is every parameter."""

    frozen: tuple[str, ...] = ()  # Parameter groups.
    adapted: tuple[str, ...] = ()  # The frozen groups whose dense layers get adapters.
    rank: int = 0
    scale: float = 1.0  # LoRA's alpha / rank.
    markers: tuple[int, ...] = ()  # The ids of the added pieces and the markers.
    frozen_dtype: str = "float32"  # Of the frozen matrices.

    def split(self, config: NetworkConfig, tree: Params) -> tuple[Params, Params]:
        """Returns the trained and the frozen part of a tree of the network's parameters."""
        trained = config.param_groups.keys() - set(self.frozen)
        return config.select(tree, *trained), config.select(tree, *self.frozen)

    def rounded(self, frozen: Params) -> Params:
        """Returns the frozen parameters as they are held. Vectors are small, and stay exact."""
        return jax.tree.map(lambda x: x.astype(self.frozen_dtype) if x.ndim > 1 else x, frozen)

    def init_adapters(self, config: NetworkConfig, key: Array) -> Params:
        """Returns the trained factors. They start as no change to the network."""
        factors = {}
        for path, box in self._with_factors(config):
            module = path[:-1]
            rows, columns = box.value.shape
            if box.names[0] == "vocab":
                factors[*module, _B] = jnp.zeros((len(self.markers), columns))
            elif box.names[1] == "vocab":
                factors[*module, _A] = jnp.zeros((rows, len(self.markers)))
            else:
                salt = zlib.crc32("/".join(path).encode()) >> 1
                normal = jax.random.normal(jax.random.fold_in(key, salt), (rows, self.rank))
                factors[*module, _A] = normal * rows**-0.5
                factors[*module, _B] = jnp.zeros((self.rank, columns))
        return unflatten_dict(factors)

    def with_adapters(self, config: NetworkConfig, trained: Params, frozen: Params) -> Params:
        """Returns the tree that the network trains with, in which the factors stay apart."""
        widened = jax.tree.map(lambda x: x.astype(jnp.float32), frozen)
        flat = flatten_dict(join(trained, widened))
        for path, box in self._with_factors(config):
            module = path[:-1]
            if box.names[0] == "vocab":  # Ids, as BERT may have too many markers for a matrix.
                flat[*module, _A] = jnp.array(self.markers)
            elif box.names[1] == "vocab":
                flat[*module, _B] = jax.nn.one_hot(jnp.array(self.markers), config.vocab_size)
            else:
                flat[*module, _B] = flat[*module, _B] * self.scale
        return unflatten_dict(flat)

    def merge(self, config: NetworkConfig, trained: Params, frozen: Params) -> Params:
        """Returns an ordinary network's parameters, with each adapter added to its matrix."""
        flat = flatten_dict(self.with_adapters(config, trained, frozen))
        for path, box in self._with_factors(config):
            module = path[:-1]
            a, b = flat.pop((*module, _A)), flat.pop((*module, _B))
            if box.names[0] == "vocab":
                flat[path] = jnp.asarray(flat[path]).at[a].add(b)
            else:
                flat[path] = flat[path] + jnp.dot(a, b, precision="highest")
        return unflatten_dict(flat)

    def _with_factors(self, config: NetworkConfig) -> Iterator[tuple[Path, nn.Partitioned]]:
        """Yields the frozen matrices that have an adapter."""
        for path, box in flatten_dict(boxed_shapes(config.build())).items():
            groups = self.frozen if "vocab" in box.names else self.adapted
            is_matrix = len(box.names) == 2 and ("vocab" in box.names or Dense.is_kernel(path))
            if is_matrix and config.group_of(path) in groups:
                yield path, box


def abstract_params(
    config: NetworkConfig, tuning: Tuning, mesh: Mesh, fully_sharded: bool
) -> tuple[Params, Params]:
    """Returns the shapes and shardings of the trained and of the frozen parameters."""
    network = config.build()
    whole = abstract(param_shapes(network), param_shardings(network, mesh, fully_sharded))
    trained, frozen = tuning.split(config, whole)
    shardings = jax.tree.map(lambda x: x.sharding, frozen)
    frozen = abstract(jax.eval_shape(tuning.rounded, frozen), shardings)
    adapters = jax.eval_shape(lambda: tuning.init_adapters(config, jax.random.key(0)))
    return join(trained, abstract(adapters, replicated(mesh))), frozen


def join(one: Params, other: Params) -> Params:
    """Returns one tree with the leaves of both."""
    return unflatten_dict(flatten_dict(one) | flatten_dict(other))
