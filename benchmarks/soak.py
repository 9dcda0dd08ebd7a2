"""Kills a training job at random times, and checks that it ends as an undisturbed one does.

The job has dropout, a mixture and accumulation. It saves so often that many kills fall in a save.
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import ringkas
from ringkas.checkpoints.run_folder import RunFolder
from ringkas.checkpoints.weights import open_weights


def start(run, steps):
    settings = {
        "DATA_DIR": Path(ringkas.__file__).parent / "sample",
        "MIXTURE_OR_TASK_NAME": "lipkey_sampled_all",
        "TASK_FEATURE_LENGTHS": {"inputs": 32, "targets": 8},
        "MODEL_DIR": run,
        "TRAIN_STEPS": steps,
        "NUM_MICROBATCHES": 2,
        "CHECKPOINT_PERIOD": 25,
        "EVAL_PERIOD": 0,
        "Training.log_period": 1,
    }
    files = "--gin_file=models/tiny.gin", "--gin_file=runs/finetune.gin"
    flags = (f"--gin.{name}={value}" for name, value in settings.items())
    command = [sys.executable, "-m", "ringkas", "train", *files, *flags]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def finish(job):
    said = job.communicate()[1]
    if job.returncode:
        sys.exit(said)


def logged(run):
    log = run / "metrics.jsonl"
    return log.read_text().count("\n") if log.exists() else 0


def outcome(run, steps):
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    losses = [(line["step"], line["loss"]) for line in lines]
    return losses, jax.tree.leaves(open_weights(RunFolder(run).checkpoint(steps)).read()[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    chance, steps, in_saves = random.Random(flags.seed), 100 * (flags.kills + 1), 0
    with tempfile.TemporaryDirectory() as scratch:
        calm, disturbed = Path(scratch, "calm"), Path(scratch, "disturbed")
        began = time.monotonic()
        job = start(calm, steps)
        while not (calm / "checkpoint_25").exists() and job.poll() is None:
            time.sleep(0.01)
        running = time.monotonic()
        finish(job)
        step_time = (time.monotonic() - running) / steps
        for kill in range(flags.kills):
            job = start(disturbed, steps)
            if kill % 10 == 9:  # While it starts and restores.
                time.sleep(chance.uniform(0, running - began))
            else:
                # Past all that was logged before, so that this job has trained.
                target = max(100 * kill + chance.randrange(50), logged(disturbed) + 1)
                while job.poll() is None and logged(disturbed) < target:
                    time.sleep(0.01)
                time.sleep(chance.uniform(0, 25 * step_time))
            job.kill()
            said = job.communicate()[1]
            if job.returncode != -signal.SIGKILL:
                sys.exit(f"The job ended by itself before kill {kill + 1}:\n{said}")
            in_saves += any(disturbed.glob("checkpoint_*tmp*"))
            print(f"kill {kill + 1}: checkpoints {RunFolder(disturbed).steps()}", flush=True)
        finish(start(disturbed, steps))
        np.testing.assert_equal(outcome(disturbed, steps), outcome(calm, steps))
    print(
        f"{flags.kills} kills, {in_saves} in a save. All {steps} losses and the parameters agree."
    )


if __name__ == "__main__":
    main()
