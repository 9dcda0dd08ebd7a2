"""What to change when a training job has too little memory: only what would help this job."""

from collections.abc import Iterator

from ringkas.devices.memory import device_memory
from ringkas.jobs.job import Job
from ringkas.jobs.trimming import SMALL_VOCABULARY
from ringkas.train.step import Trainer


def memory_advice(job: Job, trainer: Trainer, microbatches: int) -> str:
    """Returns a list of cures. Those that leave the result as it is come first."""
    state_fits = trainer.state_memory() < device_memory()
    cures = [
        *trainer.network.backend.ways_to_more_memory(),
        *(_for_activations(job, trainer, microbatches) if state_fits else ()),
        *_for_state(job, trainer),
        "a smaller model",
    ]
    return f"Try {'; or '.join(cures)}."


def _for_activations(job: Job, trainer: Trainer, microbatches: int) -> Iterator[str]:
    if microbatches < job.training.batch_size // trainer.mesh.shape["data"]:
        yield f"NUM_MICROBATCHES above {microbatches}"
    if not job.hardware.rematerialise:
        yield "Hardware.rematerialise=True"
    if trainer.mesh.shape["data"] > 1:
        yield f"NUM_PARTITIONS above {job.hardware.num_partitions}"
    yield "shorter TASK_FEATURE_LENGTHS"


def _for_state(job: Job, trainer: Trainer) -> Iterator[str]:
    if trainer.mesh.shape["data"] > 1 and not job.hardware.fully_sharded:
        yield "Hardware.fully_sharded=True"
    model = job.model
    if not model.trim_vocabulary and trainer.network.config.vocab_size >= SMALL_VOCABULARY:
        yield "TRIM_VOCABULARY=True in a new run"
    if not model.lora_rank and model.initial_checkpoint:
        yield "LORA_RANK=16 in a new run"
    if not model.lora_rank and job.optimizer.name == "adam":
        yield "Optimizer.name=adafactor in a new run"
