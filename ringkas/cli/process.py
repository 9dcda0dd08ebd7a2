"""Settings for a whole process that runs a network. A command may make them; a library may not."""

import atexit
import contextlib
import gc
import logging
import os
import re
import sys
import warnings
from pathlib import Path
from typing import Any

from ringkas.devices.host_memory import tune_allocator
from ringkas.errors import no_space_reason

_logger = logging.getLogger(__name__)
_UNREADABLE_PROGRAM = re.compile(r"Error reading persistent compilation cache entry for '(.+?)'")


def tune_process() -> None:
    """Sets up logging, the allocator and the compilation cache, unless the environment does.

    Call it before TensorFlow is imported, and before JAX uses a device.
    """
    quiet_libraries()
    tune_allocator()
    _collect_less_garbage()
    _use_compilation_cache()


def quiet_libraries() -> None:
    """Silences the libraries' logs. Call it before importing JAX, which sets a louder level."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Unused here, and it prints a banner.
    logging.getLogger("absl").setLevel(logging.ERROR)
    # A failed save is raised, and explained. Orbax's threads also print it for each array.
    for name in ("absl", "asyncio"):
        logging.getLogger(name).addFilter(_is_news)
    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = _report_unraisable


def _collect_less_garbage() -> None:
    """Imports and tracing make millions of objects, which Python keeps searching for cycles."""
    gc.set_threshold(100_000, 10, 10)
    atexit.register(gc.freeze)  # It would search them once more at the exit.


def _is_news(record: logging.LogRecord) -> bool:
    message, error = record.getMessage(), record.exc_info and record.exc_info[1]
    is_of_save = "orbax" in record.pathname or "OCDBT" in f"{message} {error}"
    return not (error and is_of_save) and not no_space_reason(f"{message} {error}")


def _report_unraisable(failure: "sys.UnraisableHookArgs") -> None:
    # TensorStore's remaining writes report to the event loop of the save that has failed.
    if str(failure.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(failure)


def _use_compilation_cache() -> None:
    """Turns JAX's cache on, in our cache folder unless the environment names another."""
    import jax
    from loky import cpu_count

    from ringkas.tasks.cache_folder import cache_folder

    # The job does not need the entry, and reports a full disk itself when that matters.
    warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
    # By default JAX keeps no program that compiles within a second; a prediction has several.
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    if not jax.config.values["jax_compilation_cache_dir"]:
        # XLA divides a program among the cores that it sees, but JAX's cache key ignores them.
        folder = cache_folder(f"compiled/cores-{cpu_count()}")
        jax.config.update("jax_compilation_cache_dir", str(folder))
        _drop_damaged_programs(folder)


def _drop_damaged_programs(folder: Path) -> None:
    """Deletes a program that JAX warns it cannot read. JAX would never write it again."""
    show_other = warnings.showwarning

    def show(message: Warning | str, *details: Any) -> None:
        unreadable = _UNREADABLE_PROGRAM.match(str(message))
        if not unreadable:
            show_other(message, *details)
            return
        _logger.warning("A program in the cache %s is damaged, so it is made again.", folder)
        for file in folder.glob(f"{unreadable[1]}-*"):  # The warning names no one shape.
            with contextlib.suppress(OSError):
                file.unlink()

    warnings.showwarning = show  # type: ignore[assignment]
