"""Lays parameters and batches over a (data, model) mesh of devices."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ringkas.errors import UserError, require_number
from ringkas.models.network import Network, Params, init_boxed

# Logical axis to mesh axis. Every other axis is replicated.
RULES = {"heads": "model", "mlp": "model", "vocab": "model"}


def make_mesh(num_partitions: int = 1) -> Mesh:
    require_number("NUM_PARTITIONS", num_partitions, int, least=1)
    devices = jax.devices()
    if len(devices) % num_partitions:
        raise UserError(
            f"NUM_PARTITIONS is {num_partitions}, which does not divide the number of devices, "
            f"{len(devices)}. Choose a number that does."
        )
    # `jax.make_mesh` would make explicit axes, which Flax's layers do not work with.
    return Mesh(np.reshape(devices, (-1, num_partitions)), ("data", "model"))


def param_shardings(network: Network, mesh: Mesh) -> Params:
    """A tree like the parameters. An axis that does not divide evenly stays whole."""

    def place(box: nn.Partitioned) -> NamedSharding:
        wanted = zip((RULES.get(name or "") for name in box.names), box.value.shape, strict=True)
        axes = (axis if axis and size % mesh.shape[axis] == 0 else None for axis, size in wanted)
        return NamedSharding(mesh, PartitionSpec(*axes))

    boxed = jax.eval_shape(lambda: init_boxed(network, jax.random.key(0)))
    return jax.tree.map(place, boxed, is_leaf=lambda leaf: isinstance(leaf, nn.Partitioned))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_article(mesh: Mesh, axis: int = 0) -> NamedSharding:
    """Splits an array's `axis`, which counts articles, over the data axis of the mesh."""
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, "data"))


def put(tree: Any, sharding: NamedSharding) -> Any:
    """Puts host arrays on the mesh. Each host holds them whole, and hands out its parts."""
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(x.shape, sharding, x.__getitem__), tree
    )
