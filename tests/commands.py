"""The `ringkas` command, in this process or in one of its own."""

import contextlib
import gc
import io
import json
import os
import subprocess
import sys
from pathlib import Path

from ringkas.cli.main import main

BY_HEART = ("--gin.TRAIN_STEPS=200", "--gin.LEARNING_RATE=3e-3", "--gin.DROPOUT_RATE=0")
# Smaller still than the tiny model, as compiling takes most of a test's time.
_SMALL = (
    "--gin_file=models/tiny.gin",
    "--gin.T5Config.num_encoder_layers=1",
    "--gin.T5Config.num_decoder_layers=1",
)


def ringkas(*arguments):
    """Standard output of a command that has to succeed."""
    status, output, errors = attempt(*arguments)
    assert status == 0, errors
    return output


def refusal(*arguments):
    """The one message of a command that has to refuse."""
    status, _, errors = attempt(*arguments)
    assert status == 2, errors
    assert errors.count("ringkas: error: ") == 1
    return errors.partition("ringkas: error: ")[2]


def attempt(*arguments):
    output, errors = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        status = main([str(each) for each in arguments])
    output.seek(0)
    return status, output.read(), errors.getvalue()


def training(run, corpus, task, *more, model=_SMALL):
    """The arguments of a short job. `more` wins."""
    return [
        "train",
        *model,
        "--gin_file=runs/finetune.gin",
        f"--gin.MODEL_DIR={run}",
        f"--gin.DATA_DIR={corpus}",
        f"--gin.MIXTURE_OR_TASK_NAME={task}",
        "--gin.TASK_FEATURE_LENGTHS={'inputs': 64, 'targets': 24}",
        "--gin.TRAIN_STEPS=2",
        "--gin.BATCH_SIZE=4",
        "--gin.EVAL_PERIOD=0",
        "--gin.DTYPE=float32",
        *more,
    ]


def train(*arguments, **options):
    """What the job said on standard error."""
    status, _, errors = attempt(*training(*arguments, **options))
    assert status == 0, errors
    return errors


def on_split(command, run, output, *more):
    """The arguments of `eval` or `infer`."""
    return [
        command,
        f"--gin_file={run}/config.gin",
        f"--gin_file=runs/{command}.gin",
        f"--gin.CHECKPOINT_PATH={run}",
        f"--gin.{command.upper()}_OUTPUT_DIR={output}",
        *more,
    ]


def predict(run, articles, *more):
    lines = ringkas("predict", run, articles, "--dtype=float32", *more).splitlines()
    return [json.loads(line) for line in lines]


def start(*arguments, devices=1, blocked=(), before="", code=None):
    """A process that cannot import `blocked`, runs `before`, and then the command or `code`."""
    code = code or "from ringkas.cli.main import main; sys.exit(main())"
    block = f"import sys; sys.modules.update(dict.fromkeys({list(blocked)!r}))"
    collect_as_we_do = f"import gc; gc.set_threshold(*{gc.get_threshold()})"
    script = "\n".join([block, collect_as_we_do, before, code])
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, arguments)],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)},
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    )


def finish(process, status=0):
    """Standard output and standard error."""
    try:
        output, errors = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == status, errors
    return output, errors
