"""Trees of arrays in and out of Orbax checkpoints."""

from typing import Any

import orbax.checkpoint as ocp
from etils import epath

from ringkas.errors import UserError


def save_tree(path: epath.Path, tree: dict[str, Any]) -> None:
    """The folder gets its name only once it is whole."""
    # Weights hardly compress, and trying takes most of the time.
    with ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_compression=False)) as checkpointer:
        checkpointer.save(path, tree, force=True)


def restore_tree(path: epath.Path, abstract: dict[str, Any]) -> dict[str, Any]:
    """Reads only what `abstract` names, with its leaves' shapes, types and shardings."""
    restore_args = ocp.checkpoint_utils.construct_restore_args(abstract)
    args = ocp.args.PyTreeRestore(abstract, restore_args=restore_args, partial_restore=True)
    try:
        with ocp.Checkpointer(ocp.PyTreeCheckpointHandler()) as checkpointer:
            return checkpointer.restore(path, args)
    except Exception as error:  # Orbax reports a failed read as a bare Exception.
        reason = str(error).partition("\n")[0][:300]
        raise UserError(
            f"The checkpoint {path} is damaged or incomplete ({reason}). Use another checkpoint, "
            "or copy this one again."
        ) from error
