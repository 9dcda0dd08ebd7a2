"""Fine-tuning on a corpus, beside transformers on the same articles."""

import functools
import os
import shutil
import subprocess
import sys

from peer_training import articles_of, as_passes, grouped_by_length, stepper, token_count
from side_by_side import apart, from_checkout, least_seconds, race, show

JOB_STEPS = 100


def plan_of(flags, task):
    from ringkas.cli.process import tune_process

    tune_process()
    from ringkas.files import absolute
    from ringkas.jobs import Data, Hardware, Model, Training
    from ringkas.jobs.job import Job
    from ringkas.jobs.training_plan import TrainingPlan

    job = Job(
        model=Model(flags.model),
        data=Data(task, str(flags.corpus)),
        training=Training(JOB_STEPS, eval_period=0),
        hardware=Hardware(flags.dtype),
    )
    return TrainingPlan(absolute(flags.work / "unused"), job)


def recorded(flags, task, count):
    """Returns the first steps' articles, their real tokens, and the least time that they need.

    The peer is given these, so its data pipeline costs it nothing.
    """
    plan = plan_of(flags, task)
    batches = list(map(plan.batches, range(count)))
    steps = list(map(articles_of, batches))
    seconds = least_seconds(plan.record.config, batches, flags.dtype)
    return steps, list(map(token_count, steps)), seconds


def in_rounds(run, amounts, size):
    def work(number):
        run(range(number * size, (number + 1) * size))
        return sum(amounts[number * size : (number + 1) * size])

    return work


def ours(flags, task, amounts, size):
    plan = plan_of(flags, task)
    params = plan.initial_weights()
    trainer = plan.trainer()
    state = trainer.initial_state(params)
    del params

    def run(steps):
        nonlocal state
        for step in steps:
            state, metrics = trainer.step(state, plan.batches(step), step + 1)
        assert metrics["loss"] < float("inf")

    run({plan.batches(step).shape: step for step in range(len(amounts))}.values())
    return in_rounds(run, amounts, size)


def theirs(flags, steps, amount, size, attention="sdpa", compiled=False):
    from transformers import AutoModelForSeq2SeqLM

    model = AutoModelForSeq2SeqLM.from_pretrained(flags.model, attn_implementation=attention)
    run, steps = stepper(model, flags.dtype, compiled), grouped_by_length(steps)
    passes = [as_passes(articles, split_targets=True) for articles in steps]
    run(passes[: 3 if compiled else 1])
    return in_rounds(lambda chosen: run(passes[i] for i in chosen), list(map(amount, steps)), size)


def peers(flags, *given):
    settings = {name: (name.partition("+")[0], "+" in name) for name in flags.peer_training}
    return {
        f"transformers, {name}": functools.partial(theirs, flags, *given, *each)
        for name, each in settings.items()
    }


def baseline_tokens(flags, task, count):
    """Returns the real tokens of the baseline's first steps, whose batches may be other ones."""
    return apart(from_checkout, flags.baseline, "fine_tuning", "recorded", flags, task, count)[1]


def steady_state(flags, task, unit):
    count, amount = flags.rounds * flags.steps, token_count if unit == "tokens" else len
    steps, _, seconds = apart(recorded, flags, task, count)
    amounts = list(map(amount, steps))
    contenders = {"ringkas": functools.partial(ours, flags, task, amounts, flags.steps)}
    if flags.baseline:
        own = baseline_tokens(flags, task, count) if unit == "tokens" else amounts
        call = flags.baseline, "fine_tuning", "ours", flags, task, own, flags.steps
        contenders["baseline"] = functools.partial(from_checkout, *call)
    results = race(contenders | peers(flags, steps, amount, flags.steps), flags.rounds)
    show(f"Fine-tuning on {task}, steady state", unit, results, sum(amounts) / seconds)


def job(flags, tokens, name, cache, checkout=None):
    """A contender that runs `ringkas train` with this cache folder."""
    settings = {
        "INITIAL_CHECKPOINT_PATH": flags.model,
        "DATA_DIR": flags.corpus,
        "MIXTURE_OR_TASK_NAME": "lipkey_summary",
        "MODEL_DIR": flags.work / name,
        "TRAIN_STEPS": JOB_STEPS,
        "EVAL_PERIOD": 0,
        "DTYPE": flags.dtype,
    }
    files = "--gin_file=models/flan_t5_small.gin", "--gin_file=runs/finetune.gin"
    arguments = *files, *(f"--gin.{name}={value}" for name, value in settings.items())
    command = sys.executable, "-m", "ringkas", "train", *arguments
    environment = os.environ | {"RINGKAS_CACHE": str(cache)}

    def work(_):
        shutil.rmtree(flags.work / name, ignore_errors=True)
        done = subprocess.run(command, capture_output=True, cwd=checkout, env=environment)
        assert done.returncode == 0, done.stderr.decode()
        return sum(tokens)

    return work


def whole_job(flags):
    """Runs the job with empty caches and then again. It leaves the run that decoding uses."""
    steps, tokens, seconds = apart(recorded, flags, "lipkey_summary", JOB_STEPS)
    caches = flags.work / "caches"
    shutil.rmtree(caches, ignore_errors=True)
    our_job = functools.partial(job, flags, tokens, "run", caches / "ours")
    contenders = {"ringkas, cold": our_job, "ringkas, warm": our_job}
    if flags.baseline:
        own = baseline_tokens(flags, "lipkey_summary", JOB_STEPS)
        given = flags, own, "baseline", caches / "baseline", flags.baseline
        contenders["baseline, cold"] = functools.partial(job, *given)
    results = race(contenders | peers(flags, steps, token_count, JOB_STEPS), 1)
    title = f"A whole job of {JOB_STEPS} steps, beside the peer's steps alone"
    show(title, "tokens", {"ringkas, warm": None} | results, sum(tokens) / seconds)
