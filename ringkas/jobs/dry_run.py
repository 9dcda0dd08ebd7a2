"""What a dry run prints."""

from collections.abc import Iterator

import jax

from ringkas.devices.memory import device_memory
from ringkas.jobs.memory_advice import memory_advice
from ringkas.jobs.training_plan import TrainingPlan
from ringkas.jobs.trimming import trimming_advice
from ringkas.models.network import Params
from ringkas.train.microbatches import memory_bound
from ringkas.train.step import Trainer


def show_plan(plan: TrainingPlan, exact_memory: bool) -> str:
    """Returns a table of the job's task, size, memory and steps, and one of its examples."""
    job, vocabulary, sampler = plan.job, plan.vocabulary, plan.batches.sampler
    trainer = plan.trainer()
    trained = _count(trainer.abstract_state.params)
    frozen = _count(trainer.abstract_frozen)
    advice = None
    if not plan.earlier and not job.model.trim_vocabulary:
        advice = trimming_advice(plan.record.config, vocabulary, sampler.tasks)
    task, index = sampler.draws(0)[0, :2]
    source, targets = sampler.tasks[task].pair(index)
    rows = [
        ("task", f"{job.data.task}, {sum(map(len, sampler.tasks)):,} examples"),
        ("evaluated on dev", ", ".join(plan.tasks.evaluated) or "nothing"),
        ("parameters", f"{trained:,} trained, {frozen:,} frozen" if frozen else f"{trained:,}"),
        ("could be smaller", advice),
        ("mesh", job.hardware.describe()),
        *_memory_rows(plan, trainer, exact_memory),
        ("microbatches", str(plan.microbatches)),
        ("steps", f"{plan.steps:,} of {job.training.batch_size} articles"),
        ("epochs", f"{plan.epochs:,.2f}"),
        ("goes on from step", str(plan.earlier.steps()[-1] if plan.earlier else 0)),
        ("batch shapes", " or, if too long, ".join(map(str, plan.batches.shapes))),
        # `repr` keeps an article's control characters from the terminal.
        ("a source", repr(vocabulary.decode(source))),
    ]
    for ids in vocabulary.split_targets(list(targets)):
        rows.append(("its target", repr(vocabulary.decode(ids))))
    return "\n".join(f"{name:<19}{value}" for name, value in rows if value)


def _memory_rows(plan: TrainingPlan, trainer: Trainer, exact: bool) -> Iterator[tuple[str, str]]:
    """Yields the larger shape's memory: the compiler's count if it is wanted or known."""
    shapes, held = plan.batches.shapes, device_memory()
    needed = trainer.state_memory()
    yield "state per device", f"{needed / 1e9:.2f} GB"
    if exact or all(map(trainer.has_compiled, shapes)):
        needed = max(map(trainer.step_memory, shapes))
        yield "memory per device", f"{needed / 1e9:.2f} GB of {held / 1e9:.2f} GB"
    else:
        bound = max(memory_bound(trainer, shape) for shape in shapes)
        shown = f"under {bound / 1e9:.2f} GB of {held / 1e9:.2f} GB; --exact-memory tells how much"
        yield "memory per device", shown
    if needed > held:
        yield "too little memory", memory_advice(plan.job, trainer, plan.microbatches)


def _count(params: Params) -> int:
    return sum(array.size for array in jax.tree.leaves(params))
