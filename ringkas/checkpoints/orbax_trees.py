"""Trees of arrays in and out of Orbax checkpoints, with checksums."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from jax.experimental import multihost_utils

from ringkas.devices.hosts import barrier
from ringkas.devices.memory import is_out_of_memory
from ringkas.errors import UserError


class DamagedCheckpoint(UserError):
    def __init__(self, path: epath.Path, reason: str) -> None:
        self.finding = f"The checkpoint {path} is damaged or incomplete ({reason})."
        super().__init__(f"{self.finding} Use another checkpoint, or copy this one again.")


def start_saving(path: epath.Path, tree: dict[str, Any]) -> Callable[[], None]:
    """Copies `tree` and starts to write it. Returns a function that waits for the end."""
    # Weights hardly compress, and trying takes most of the time.
    checkpointer = ocp.AsyncCheckpointer(ocp.PyTreeCheckpointHandler(use_compression=False))
    checkpointer.save(path, tree | {"checksums": _checksums(tree)})
    return checkpointer.close


def restore_tree(path: epath.Path, abstract: dict[str, Any]) -> dict[str, Any]:
    """Reads only what `abstract` names, with its leaves' shapes, types and shardings."""
    wanted = abstract | {"checksums": {name: np.zeros(1, np.uint32) for name in abstract}}
    restore_args = ocp.checkpoint_utils.construct_restore_args(wanted)
    args = ocp.args.PyTreeRestore(wanted, restore_args=restore_args, partial_restore=True)
    reason = ""
    try:
        tree = ocp.PyTreeCheckpointHandler().restore(path, args=args)
    except Exception as error:  # Orbax reports a failed read as a bare Exception.
        if is_out_of_memory(error):
            raise
        reason = repr(error).partition("\\n")[0][:200]
    if _all_gather(bool(reason)).any():
        raise DamagedCheckpoint(path, reason or "another host could not read its part")
    stored = tree.pop("checksums")
    if any(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in jax.tree.leaves(tree)):
        raise DamagedCheckpoint(path, "an array is missing")
    if _checksums(tree) != stored:
        raise DamagedCheckpoint(path, "its checksum does not match")
    return tree


def _checksums(tree: dict[str, Any]) -> dict[str, np.ndarray]:
    """Sums each subtree's elements as unsigned integers, which gives the same on any mesh.

    Orbax checks its indexes, but not the arrays.
    """
    sums = np.zeros(len(tree), np.uint32)
    for index, name in enumerate(sorted(tree)):
        shards = (s for leaf in jax.tree.leaves(tree[name]) for s in leaf.addressable_shards)
        arrays = (np.asarray(s.data) for s in shards if s.replica_id == 0)
        words = (each.view(f"u{each.itemsize}") for each in arrays)
        sums[index] = sum(int(each.sum(dtype=np.uint32)) for each in words) % 2**32
    totals = _all_gather(sums).sum(0, dtype=np.uint32)
    return dict(zip(sorted(tree), totals[:, None], strict=True))


def _all_gather(value: Any) -> np.ndarray:
    barrier()  # One host may have been much slower to read.
    return multihost_utils.process_allgather(np.asarray(value))
