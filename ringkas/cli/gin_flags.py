"""T5X's flags, which `train`, `eval`, `infer` and `experiment` share."""

import argparse
import contextlib
from collections.abc import Sequence
from typing import Any

from ringkas.cli.absl_flags import add_logging_flags, apply_logging_flags, is_logging_switch
from ringkas.cli.process import tune_process
from ringkas.errors import UserError
from ringkas.signals import die_on_signals

_PREFIX = "--gin."


def parse_flags(parser: argparse.ArgumentParser, argv: Sequence[str]) -> argparse.Namespace:
    """Parses the gin flags and those of a job that may run on several hosts."""
    add = parser.add_argument
    add(
        "--multiprocess_gpu",
        "--multiprocess",
        action="store_true",
        help="run as one of several processes; Slurm and TPU pods need no other flag",
    )
    add("--coordinator_address", help="host:port of process 0")
    add("--process_count", type=int)
    add("--process_index", type=int)
    return parse_gin_flags(parser, argv)


def parse_gin_flags(parser: argparse.ArgumentParser, argv: Sequence[str]) -> argparse.Namespace:
    parser.epilog = "--gin.NAME=VALUE sets a macro or a binding, as in --gin.TRAIN_STEPS=300."
    add = parser.add_argument
    add("--gin_file", action="append", default=[], help="repeatable; later files win")
    add("--gin_bindings", action="append", default=[], help="a line of gin; repeatable")
    add("--gin_search_paths", action="append", default=[], help="folders, joined by commas")
    add("--tfds_data_dir", help="where prepared corpora go (default: the cache folder)")
    add_logging_flags(parser)
    argv = [each for each in argv if not is_logging_switch(each)]
    overrides = [each.removeprefix(_PREFIX) for each in argv if each.startswith(_PREFIX)]
    for override in overrides:
        if "=" not in override:
            raise UserError(f"{_PREFIX}{override} has no value. Write {_PREFIX}{override}=VALUE.")
    flags = parser.parse_args([each for each in argv if not each.startswith(_PREFIX)])
    apply_logging_flags(flags)
    flags.gin_bindings += overrides
    if flags.tfds_data_dir:
        flags.gin_bindings.append(f"Data.tfds_data_dir = {flags.tfds_data_dir!r}")
    flags.gin_search_paths = [x for paths in flags.gin_search_paths for x in paths.split(",") if x]
    return flags


def run_gin_job(job: str, flags: argparse.Namespace, **options: bool) -> Any:
    """Runs a job, and returns its result on the primary host and None on the others."""
    tune_process()
    import jax

    from ringkas.devices import hosts

    address, count, index = flags.coordinator_address, flags.process_count, flags.process_index
    is_distributed = flags.multiprocess_gpu or (address, count, index) != (None, None, None)
    if not is_distributed and jax.process_count() > 1:
        raise UserError("This is one of several hosts. Add --multiprocess on each of them.")
    if is_distributed:
        die_on_signals()  # A host may wait at a barrier for hours.
    with hosts.join_cluster(address, count, index) if is_distributed else contextlib.nullcontext():
        from ringkas.jobs import gin_jobs

        gin_jobs.parse_job(job, flags.gin_file, flags.gin_bindings, flags.gin_search_paths)
        result = gin_jobs.run_job(job, **options)
    return result if hosts.is_primary_host() else None
