"""Opens a run or a CTranslate2 export for `predict` and `serve`. Only a run loads JAX."""

import argparse
import contextlib
import functools
from typing import Any

from ringkas.checkpoints.ctranslate2_folder import cannot_honour
from ringkas.checkpoints.weights import is_export
from ringkas.cli.process import tune_process
from ringkas.errors import require_number
from ringkas.eval.predictor import Predictor

_tune_once = functools.cache(tune_process)  # A server opens its runs again at each reload.


def add_hardware_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--dtype", default="auto", help="auto, bfloat16 or float32 (default: %(default)s)")
    add(
        "--batch-size",
        type=int,
        default=16,
        metavar="N",
        help="articles at once on each device; fewer need less memory (default: %(default)s)",
    )


def open_generator(path: str, flags: argparse.Namespace, **options: Any) -> Predictor:
    """Returns the predictor. `options` are `Predictor`'s."""
    require_number("--batch-size", flags.batch_size, int, least=1)
    if is_export(path):
        if flags.dtype != "auto":
            raise cannot_honour(f"--dtype {flags.dtype}")
        return Predictor(path, batch_size=flags.batch_size, **options)
    _tune_once()
    from ringkas.devices.hardware import Hardware

    hardware = Hardware(dtype=flags.dtype, decode_batch_size=flags.batch_size)
    return Predictor(path, hardware=hardware, **options)


def memory_advice(path: str) -> contextlib.AbstractContextManager[Any]:
    """Explains a run's lack of memory in the terms of these flags."""
    if is_export(path):
        return contextlib.nullcontext()
    from ringkas.devices.memory import memory_explained

    return memory_explained("Lower --batch-size, or give the command more memory.")
