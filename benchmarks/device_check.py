"""Checks training and decoding on this machine's devices, and prints a table to paste in a report.

It needs no network, data or TensorFlow. Each check has a process of its own, and so all of the
device's memory. It exits with 1 if one fails.
"""

import argparse
import importlib.util
import os
import sys
import tempfile
import time
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import device_checks as checks
from model_sizes import MODELS
from side_by_side import apart

_FULL = {"model": "mt5_base", "batch_size": 32, "lengths": (512, 100), "steps": 60}
_SMALL = {"model": "tiny", "batch_size": 4, "lengths": (48, 16), "steps": 12}


def run_check(check, flags):
    """Runs in the check's own process."""
    sys.modules["tensorflow"] = None  # So that importing it would fail.
    from ringkas.devices.host_memory import tune_allocator

    tune_allocator()
    return check(flags)


def restart(flags):
    """No program is cached, so this also shows that compiling again gives the same one."""
    calm = apart(run_check, checks.undisturbed_job, flags)
    try:
        apart(run_check, checks.killed_job, flags)
    except BrokenProcessPool:
        resumed_at, outcome = apart(run_check, checks.resumed_job, flags)
        found = f"resumed at step {resumed_at}, then {'the same' if outcome == calm else 'other'}"
        return [("Restart after SIGKILL", outcome == calm, f"{found} losses and parameters")]
    raise AssertionError("The job was not killed.")


def race(flags):
    name = "Beside transformers"
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        return [(name, None, "not run: it is not installed")]
    ours = checks.measured_rate(flags)
    if not (theirs := apart(checks.peer_rate, flags)):
        return [(name, None, "not run: torch does not see this device")]
    return [(name, None, f"{ours / theirs:.2f} times its {theirs:,.0f} tokens/s")]


def in_own_process(check):
    return lambda flags: apart(run_check, check, flags)


# Each returns rows of a name, whether it passed (None if it only measures), and what it found.
CHECKS = {
    "training": in_own_process(checks.training),
    "attention": in_own_process(checks.attention),
    "restart": restart,
    "decoding": in_own_process(checks.decoding),
    "race": race,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--small", action="store_true", help="a tiny model, for a CPU")
    add("--model", choices=MODELS, help="by default mt5_base")
    add("--batch-size", type=int, help="articles on each device; by default 32")
    add("--skip", choices=CHECKS, nargs="+", default=[])
    flags = parser.parse_args()
    for name, default in (_SMALL if flags.small else _FULL).items():
        setattr(flags, name, getattr(flags, name, None) or default)
    if flags.small:  # A tiny model takes longer to optimise than to run.
        os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # On shared cores torch would crawl.
    if "training" in flags.skip:  # The race needs its speed.
        flags.skip.append("race")

    start = time.monotonic()
    rows = apart(run_check, checks.machine, flags)
    with tempfile.TemporaryDirectory() as scratch:
        flags.scratch = Path(scratch)
        for name in (name for name in CHECKS if name not in flags.skip):
            print(f"Checking {name}...", file=sys.stderr, flush=True)
            try:
                rows += CHECKS[name](flags)
            except Exception as error:  # The other checks still say something.
                print(error.__cause__ or error, file=sys.stderr)
                rows.append((name.capitalize(), False, repr(error)[:300].replace("|", "/")))
    rows.append(("Time", None, f"{time.monotonic() - start:.0f} s"))

    print("| Check | Result | Found |\n|---|---|---|")
    for name, passed, found in rows:
        result = {True: "passed", False: "FAILED", None: ""}[passed]
        print(f"| {name} | {result} | {found} |")
    sys.exit(any(passed is False for _, passed, _ in rows))


if __name__ == "__main__":
    main()
