"""Shards parameters and batches over a (data, model) mesh of devices."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
from jax.experimental import mesh_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ringkas.errors import UserError

# Logical axis to mesh axis. Every other axis is replicated.
_RULES = {"batch": "data", "heads": "model", "mlp": "model", "vocab": "model"}
# For the state between steps: every matrix has this axis, so each device keeps only its part.
_FULLY_SHARDED_RULES = _RULES | {"embed": "data"}


def make_mesh(num_partitions: int = 1) -> Mesh:
    devices = jax.devices()
    if len(devices) % num_partitions:
        raise UserError(
            f"NUM_PARTITIONS is {num_partitions}, which does not divide the number of devices, "
            f"{len(devices)}. Choose a number that does."
        )
    slices = len({getattr(device, "slice_index", 0) for device in devices})
    shape = len(devices) // num_partitions, num_partitions
    if slices > 1 and shape[0] % slices == 0:
        # Only the data axis crosses the slow network between GPU hosts or TPU slices.
        in_slice = shape[0] // slices, shape[1]
        grid = mesh_utils.create_hybrid_device_mesh(
            in_slice, (slices, 1), devices, allow_split_physical_axes=True
        )
    else:
        grid = mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    # `jax.make_mesh` would make explicit axes, which Flax's layers do not work with.
    return Mesh(grid, ("data", "model"))


def partition_spec(
    mesh: Mesh, axes: Sequence[str | None], shape: Sequence[int], fully_sharded: bool = False
) -> PartitionSpec:
    """Maps logical axes to the mesh's. An axis whose size does not divide stays whole."""
    rules = _FULLY_SHARDED_RULES if fully_sharded else _RULES
    spec = []
    for name, size in zip(axes, shape, strict=True):
        mesh_axis = rules.get(name or "")
        divides = mesh_axis is not None and size % mesh.shape[mesh_axis] == 0
        spec.append(mesh_axis if divides else None)
    return PartitionSpec(*spec)


def logical_to_mesh(boxed: Any, mesh: Mesh, fully_sharded: bool) -> Any:
    """Returns a sharding for each boxed parameter."""

    def sharding(box: nn.Partitioned) -> NamedSharding:
        return NamedSharding(mesh, partition_spec(mesh, box.names, box.value.shape, fully_sharded))

    return jax.tree.map(sharding, boxed, is_leaf=lambda leaf: isinstance(leaf, nn.Partitioned))


def constrain(
    x: jax.Array, mesh: Mesh | None, axes: Sequence[str], fully_sharded: bool = False
) -> jax.Array:
    """Under jit, shards an array by its logical axes."""
    if mesh is None:
        return x
    spec = partition_spec(mesh, axes, x.shape, fully_sharded)
    return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, spec))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def batch_sharding(mesh: Mesh, axis: int = 0) -> NamedSharding:
    """Returns the sharding that splits an array's batch `axis` over the mesh's data axis."""
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, "data"))


def device_sharding(mesh: Mesh) -> NamedSharding:
    """Returns the sharding of a vector with one element on each device."""
    return NamedSharding(mesh, PartitionSpec(mesh.axis_names))


def constrain_batch(tree: Any, mesh: Mesh) -> Any:
    """Under jit, shards each array's batch over the data axis, and a cache's heads over model."""

    def shard(x: jax.Array) -> jax.Array:
        axes = ("batch", "heads", "", "") if x.ndim == 4 else ("batch", "", "")
        return constrain(x, mesh, axes[: x.ndim])

    return jax.tree.map(shard, tree)


def abstract(shapes: Any, shardings: Any) -> Any:
    """Returns `ShapeDtypeStruct`s with these shapes and shardings."""
    return jax.tree.map(
        lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
        shapes,
        jax.tree.broadcast(shardings, shapes),
    )


def device_put(tree: Any, shardings: Any) -> Any:
    """Puts NumPy arrays on the mesh. Every host holds them whole, and copies only its shards."""
    return jax.tree.map(
        lambda x, sharding: jax.make_array_from_callback(x.shape, sharding, x.__getitem__),
        tree,
        jax.tree.broadcast(shardings, tree),
    )
