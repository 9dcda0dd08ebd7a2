"""Fine-tuning on a corpus, beside transformers on the same articles."""

import functools
import os
import shutil
import subprocess
import sys

from peer_training import (
    articles_of,
    as_passes,
    grouped_by_length,
    peer_model,
    stepper,
    token_count,
)
from side_by_side import apart, from_checkout, least_seconds, race, show

JOB_STEPS = 100


def gin_of(flags, task):
    """Returns a job's gin files and bindings."""
    settings = {
        "DATA_DIR": flags.corpus,
        "MIXTURE_OR_TASK_NAME": task,
        "TRAIN_STEPS": JOB_STEPS,
        "BATCH_SIZE": flags.batch_size,
        "EVAL_PERIOD": 0,
        "DTYPE": flags.dtype,
    }
    files = [f"models/{flags.model_file}.gin", "runs/finetune.gin"]
    return files, [f"{name}={value}" for name, value in settings.items()]


def job_of(flags, task):
    from ringkas.cli.process import tune_process

    tune_process()
    from ringkas.jobs import gin_config, gin_jobs

    gin_config.parse(*gin_of(flags, task), search_paths=[])
    return gin_jobs.bound_job()


def describe_model(flags):
    model = job_of(flags, "lipkey_summary").model
    return model.initial_checkpoint, model.config.has_encoder


def plan_of(flags, task):
    job = job_of(flags, task)
    from ringkas.files import absolute
    from ringkas.jobs.training_plan import TrainingPlan

    return TrainingPlan(absolute(flags.work / "unused"), job)


def recorded(flags, task, count):
    """Returns the first steps' articles, their real tokens, and the least time that they need.

    The peer is given these, so its data pipeline costs it nothing.
    """
    plan = plan_of(flags, task)
    batches = list(map(plan.batches, range(count)))
    steps = [articles_of(batch, plan.vocabulary) for batch in batches]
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
    model = peer_model(flags, flags.model, dtype="float32", attn_implementation=attention)
    rows = 1 + max(max(source) for articles in steps for source, _ in articles)
    if rows > model.config.vocab_size:  # For the markers.
        model.resize_token_embeddings(rows, pad_to_multiple_of=128, mean_resizing=False)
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
    files, bindings = gin_of(flags, "lipkey_summary")
    arguments = [f"--gin_file={file}" for file in files]
    arguments += [f"--gin.{each}" for each in [*bindings, f"MODEL_DIR={flags.work / name}"]]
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


def train_alike(flags):
    """Trains both sides on the same batches at the same rates, so that `beam` scores each's own."""
    job(flags, [], "run", flags.work / "caches" / "ours")(0)
    apart(train_peer, flags, *apart(job_start, flags))


def job_start(flags):
    """Returns our job's batches, its learning rates, and its embeddings with the markers' rows."""
    plan = plan_of(flags, "lipkey_summary")
    steps = [articles_of(plan.batches(step), plan.vocabulary) for step in range(JOB_STEPS)]
    rates = [plan.job.optimizer.rates(step + 1, JOB_STEPS).decoder for step in range(JOB_STEPS)]
    return steps, rates, plan.initial_weights()["token_embedder"]["embedding"]


def train_peer(flags, steps, rates, embeddings):
    import torch

    model = peer_model(flags, flags.model, dtype="float32")
    model.resize_token_embeddings(len(embeddings), mean_resizing=False)
    model.get_input_embeddings().weight.data.copy_(torch.tensor(embeddings))
    run = stepper(model, flags.dtype)
    for articles, rate in zip(steps, rates, strict=True):
        run([as_passes(articles)], float(rate))
    model.save_pretrained(flags.work / "peer")
