"""Compiles the training step for GPUs that are not there, and prints the compiler's figures.

Nothing runs, so this shows memory, memory traffic and collectives, but not time. It exits with 1 if
the step does not fit, or has a kernel whose result may differ from run to run.
"""

import argparse
import collections
import json
import logging
import math
import os
import re
import sys
import time
from pathlib import Path

from absent_gpus import GPUS, absent_devices, use_cuda_plugin
from model_sizes import MODELS, network_config

COLLECTIVES = "all-gather", "all-reduce", "reduce-scatter", "all-to-all", "collective-permute"
_ARRAY = re.compile(r"\b(pred|[a-z]+\d+)\[([\d,]*)\]")
_INSTRUCTION = re.compile(r"^ +(?:ROOT )?%(\S+) = (.*?) ([a-z-]+)\((.*?)\)(.*)$", re.MULTILINE)


def recipe_job(flags):
    """Returns the job that the run file and the flags describe."""
    from ringkas.jobs import gin_config, gin_jobs

    given = {
        "BATCH_SIZE": flags.batch_size,
        "NUM_MICROBATCHES": flags.microbatches,
        "LORA_RANK": flags.lora_rank,
    }
    bindings = [f"{name} = {value}" for name, value in given.items() if value]
    model_file = "models/mt5_base.gin" if flags.model in MODELS else f"models/{flags.model}.gin"
    gin_config.parse([flags.recipe, model_file], bindings, [])
    return gin_jobs.bound_job()


def make_trainer(flags, job, devices):
    import jax
    import numpy as np

    from ringkas.devices.gpu import GpuBackend
    from ringkas.models.tuning import Tuning
    from ringkas.train.step import Trainer
    from ringkas.vocabulary.base import MARKERS

    mesh = jax.sharding.Mesh(np.reshape(devices, (-1, flags.partitions)), ("data", "model"))
    job.training.check_divides(mesh.shape["data"])
    backend = GpuBackend("float32", "float32")
    if GPUS[flags.gpu].capability >= (8, 0):
        backend = GpuBackend("bfloat16", "bfloat16").with_attention(flags.attention)
    config, tuning = network_config(flags.model, flags.layers), Tuning()
    if rank := job.model.lora_rank:
        groups = tuple(config.param_groups)
        markers = tuple(range(config.vocab_size - len(MARKERS), config.vocab_size))
        tuning = Tuning(groups, groups, rank, markers=markers, frozen_dtype=job.model.frozen_dtype)
    network = config.build(backend, flags.rematerialise)
    return Trainer(network, job.optimizer, job.training, 1000, mesh, tuning=tuning)


def compile_step(flags, memory):
    """Returns the step's shape and its program, in the microbatches that a job would choose."""
    from ringkas.train.microbatches import fewest_microbatches
    from ringkas.train.shapes import Shape

    job = recipe_job(flags)
    lengths = flags.lengths or (job.data.lengths["inputs"], job.data.lengths["targets"])
    with absent_devices(GPUS[flags.gpu], flags.devices) as devices:
        trainer = make_trainer(flags, job, devices)
        articles = job.training.batch_size // trainer.mesh.shape["data"]

        def shapes_of(count):
            return [Shape.full(count, articles // count, *lengths)]

        count = job.training.num_microbatches
        (shape,) = shapes_of(count) if count else fewest_microbatches(trainer, shapes_of, memory)
        return shape, trainer.program(shape)


def unrepeatable_kernels(hlo):
    """Returns the scatters that add with atomics, and so in any order."""
    scatters = (each for each in _INSTRUCTION.findall(hlo) if each[2] == "scatter")
    return [name for name, *_, attributes in scatters if "unique_indices=true" not in attributes]


def array_bytes(shape):
    """Returns the bytes of each array in an HLO shape, by a name such as `bf16[32,512]`."""
    sizes = collections.Counter()
    for dtype, dims in _ARRAY.findall(shape):
        bits = 8 if dtype == "pred" else int(re.sub(r"\D", "", dtype))
        sizes[f"{dtype}[{dims}]"] += math.prod(map(int, re.findall(r"\d+", dims))) * bits // 8
    return sizes


def profile(hlo):
    """Returns the bytes that kernels move, by array, and each collective's count and bytes.

    A kernel is charged once for each whole operand and result, and a loop for each of its trips.
    """
    computations = {}
    for entry, name, body in re.findall(
        r"^(ENTRY )?%(\S+) \(.*\{\n((?: .*\n)*)", hlo, re.MULTILINE
    ):
        computations["ENTRY" if entry else name] = _INSTRUCTION.findall(body)
    shapes = {name: shape for body in computations.values() for name, shape, *_ in body}
    traffic, counts, sent = (collections.Counter() for _ in range(3))
    pending = [("ENTRY", 1)]
    while pending:
        computation, trips = pending.pop()
        for _, shape, opcode, operands, attributes in computations[computation]:
            inputs = " ".join(shapes[name] for name in re.findall(r"%([\w.-]+)", operands))
            called = re.search(r"(?:body|calls)=%([\w.-]+)", attributes)
            if opcode in ("while", "async-start"):
                known = re.search(r'"known_trip_count":\{"n":"(\d+)"', attributes)
                pending.append((called[1], trips * int(known[1] if known else 1)))
            elif opcode in ("fusion", "custom-call", "copy", "transpose"):
                traffic.update({k: trips * v for k, v in array_bytes(shape + " " + inputs).items()})
            elif (kind := opcode.removesuffix("-start")) in COLLECTIVES:
                counts[kind] += trips
                for array, size in array_bytes(inputs).items():
                    sent[f"{kind} {array.partition('[')[0]}"] += trips * size
    return traffic, counts, sent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="mt5_base", help="a name in model_sizes.py, or in configs/models")
    add("--gpu", choices=GPUS, default="H100")
    add("--devices", type=int, default=1)
    add("--recipe", default="runs/lipkey.gin", help="the run file, which later flags override")
    add("--batch-size", type=int, help="articles over all devices")
    add("--lengths", type=int, nargs=2, help="source and target; every article has both in full")
    add("--microbatches", type=int, help="as NUM_MICROBATCHES")
    add("--lora-rank", type=int, help="as LORA_RANK")
    add("--rematerialise", action="store_true")
    add("--partitions", type=int, default=1, help="as NUM_PARTITIONS")
    add("--attention", choices=("fused", "plain"), default="fused")
    add("--layers", type=int, help="fewer than the model has, for a quick look")
    add("--hlo", type=Path, metavar="FILE", help="where to write the optimised HLO")
    flags = parser.parse_args()

    use_cuda_plugin()
    from ringkas.devices.memory import needed_memory

    logging.basicConfig(format="%(message)s")
    logging.getLogger("ringkas").setLevel(logging.INFO)
    share = float(os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION", 0.75))
    available = int(share * GPUS[flags.gpu].memory)
    start = time.process_time()
    shape, program = compile_step(flags, available)
    seconds, memory, hlo = time.process_time() - start, program.memory_analysis(), program.as_text()
    if flags.hlo:
        flags.hlo.write_text(hlo)
    traffic, counts, sent = profile(hlo)

    def gigabytes(pairs):
        return {name: round(size / 1e9, 2) for name, size in pairs}

    totals = {
        "scratch_gb": memory.temp_size_in_bytes,
        "arguments_gb": memory.argument_size_in_bytes,
        "available_gb": available,
        "traffic_gb": traffic.total(),
        # Each call of cuBLAS is given 32 MB, which counts as traffic whether it is used or not.
        "workspace_traffic_gb": sum(n for array, n in traffic.items() if array.startswith("s8[")),
    }
    figures = gigabytes(totals.items()) | {
        "microbatches": shape.microbatches,
        "fits": needed_memory(program) <= available,
        "unrepeatable_kernels": unrepeatable_kernels(hlo),
        "most_traffic_gb": gigabytes(traffic.most_common(6)),
        "collectives": counts,
        "collective_inputs_gb": gigabytes(sent.most_common()),
        "compile_cpu_seconds": round(seconds),
    }
    print(json.dumps(figures))
    sys.exit(not figures["fits"] or bool(figures["unrepeatable_kernels"]))


if __name__ == "__main__":
    main()
