"""The `Hardware` settings, and the choice of a backend for the platform that a job runs on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from ringkas.devices.backend import Backend
from ringkas.devices.cpu import CpuBackend
from ringkas.devices.gpu import GpuBackend
from ringkas.devices.memory import device_memory
from ringkas.devices.partitioning import make_mesh
from ringkas.errors import UserError
from ringkas.settings import Restart, check, setting

_BACKENDS: dict[str, type[Backend]] = {"cpu": CpuBackend, "gpu": GpuBackend}
_DTYPES = ("auto", "bfloat16", "float32")
_FIELDS, _BEAMS = 3, 4  # Of the search for which the decoding batch leaves room.


@dataclass(frozen=True)
class Hardware:
    """How a job uses its devices. Making one claims none: `mesh` and `backend` do."""

    dtype: str = setting("auto", name="DTYPE", choices=_DTYPES)
    # The size of the mesh's model axis.
    num_partitions: int = setting(1, name="NUM_PARTITIONS", least=1, learns=False)
    # Parameters and optimizer state also split over the data axis.
    fully_sharded: bool = setting(True, learns=False)
    # The backward pass computes all but the dense matmuls again.
    rematerialise: bool = setting(False, learns=False)
    # Articles for each device along the data axis. None suits the device and the model.
    decode_batch_size: int | None = setting(None, least=1, learns=False)
    # `auto` is as `dtype` on an accelerator, and float32 on a CPU.
    activation_dtype: str = setting("auto", choices=_DTYPES)
    # `auto` is fused on a GPU where a check of the kernel passes, or else plain.
    attention: str = setting("auto", choices=("auto", "fused", "plain"), restart=Restart.FREE)

    def __post_init__(self) -> None:
        _refuse_float16(self.dtype)
        _refuse_float16(self.activation_dtype)
        check(self)

    def mesh(self) -> Mesh:
        return make_mesh(self.num_partitions)

    def backend(self) -> Backend:
        return select_backend(self.dtype, self.activation_dtype, self.attention)

    def articles_at_once(self, params: Any, features: int, lengths: Mapping[str, int]) -> int:
        """Returns the decoding batch. `features` is the decoder's width times its layers."""
        if self.decode_batch_size:
            return self.decode_batch_size
        backend = self.backend()
        tokens = _FIELDS * (lengths["inputs"] + _BEAMS * lengths["targets"])
        keys_and_values = 2 * tokens * features * jnp.dtype(backend.cache_dtype).itemsize
        # Evaluation in a training job shares the device with the optimizer's two moments.
        weights = 4 * sum(x.nbytes for x in jax.tree.leaves(params))
        return backend.decode_batch_size((device_memory() - weights) / 2 / keys_and_values)

    def describe(self) -> str:
        """Returns a phrase such as `bfloat16 on a gpu mesh of 4 data x 2 model`."""
        axes = " x ".join(f"{size} {axis}" for axis, size in self.mesh().shape.items())
        return f"{self.backend().dtype} on a {jax.default_backend()} mesh of {axes}"


def select_backend(dtype: str, activation_dtype: str = "auto", attention: str = "auto") -> Backend:
    """Returns this platform's backend. `auto` is bfloat16 where the hardware has it."""
    backend = _BACKENDS.get(jax.default_backend(), Backend)
    if dtype == "auto":
        dtype = "bfloat16" if backend.has_bfloat16() else "float32"
    if activation_dtype == "auto":
        activation_dtype = dtype if backend.prefers_bfloat16_activations else "float32"
    if (dtype, activation_dtype) == ("float32", "bfloat16"):
        raise UserError("Hardware.activation_dtype is bfloat16, which needs DTYPE=bfloat16.")
    return backend(dtype, activation_dtype).with_attention(attention)


def _refuse_float16(dtype: str) -> None:
    if str(dtype).lower() in ("float16", "fp16", "f16", "half"):
        raise UserError(
            "float16 is not supported: T5 and mT5 overflow its range, and the loss becomes NaN. "
            "Use bfloat16, which is as small and has the range of float32, or else float32."
        )
