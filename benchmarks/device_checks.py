"""The parts of `device_check.py` that use the device. Importing this does not."""

import argparse
import dataclasses
import hashlib
import os
import signal
import statistics
import threading
import time
from importlib import metadata

import numpy as np
import train_step
from model_sizes import network_config, one_model_of_each_family

_GRADIENT_TOLERANCE = 0.1  # Of a matrix's norm. A wrong mask or kernel gives several times that.
_SCORE_TOLERANCE = 0.05  # Of the mean log-probability of a text's tokens.
_SAVED_STEP, _KILLED_STEP, _RESTARTED_STEPS = 3, 5, 8


def machine(flags):
    import jax

    from ringkas.devices.hardware import Hardware
    from ringkas.devices.memory import device_memory

    devices = f"{jax.device_count()} x {jax.devices()[0].device_kind}"
    versions = f"JAX {metadata.version('jax')}, {jax.devices()[0].client.platform_version}"
    return [
        ("Devices", None, f"{devices}, of which JAX has {device_memory() / 1e9:.1f} GB each"),
        ("Software", None, f"{' '.join(versions.split())}; {Hardware().describe()}"),
    ]


def training(flags):
    import jax

    from ringkas.log_files import read_log

    start = time.monotonic()
    run, trainer, shape = _train(flags, "timed", network_config(flags.model), flags.steps)
    seconds = time.monotonic() - start
    first, *_, last = read_log(run.path / "metrics.jsonl")
    rate, utilisation = measured_rate(flags), _median(flags, "utilisation")
    memory = f"{trainer.step_memory(shape) / 1e9:.2f} GB by the compiler"
    if peak := (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use"):
        memory += f", {peak / 1e9:.2f} GB at the peak"
    job = f"{flags.model}, {flags.steps} steps of {trainer.training.batch_size} articles"
    losses = f"loss {first['loss']:.2f} to {last['loss']:.2f}"
    return [
        ("Training", last["loss"] < first["loss"], f"{job}: {losses}, {seconds:.0f} s in all"),
        ("Microbatches", None, f"{shape}: {memory}"),
        ("Speed", None, f"{rate:,.0f} tokens/s, {utilisation:.0%} of the peak"),
    ]


def measured_rate(flags):
    return _median(flags, "tokens_per_second")


def peer_rate(flags):
    """Returns transformers' tokens a second on one device, times their number."""
    import torch
    from side_by_side import apart

    platform, devices, dtype = apart(_platform)
    if platform != ("gpu" if torch.cuda.is_available() else "cpu"):
        return None
    rounds = argparse.Namespace(**vars(flags), rounds=3, dtype=dtype, compile=False)
    rounds.steps = flags.steps // 6
    run_round, rates = train_step.theirs(rounds), []
    for number in range(rounds.rounds):
        start = time.perf_counter()
        rates.append(run_round(number) / (time.perf_counter() - start))
    return devices * statistics.median(rates)


def attention(flags):
    """Compares each family's gradients, as a job would find them, with plain XLA's."""
    from ringkas.devices.hardware import Hardware

    backend, rows = Hardware().backend(), []
    for model in one_model_of_each_family():
        is_fused, error = _attention_error(model, backend, flags.lengths)
        found = f"{'fused' if is_fused else 'plain'}; gradients within {error:.2%} of plain XLA's"
        rows.append((f"Attention of {model}", error < _GRADIENT_TOLERANCE, found))
    return rows


def undisturbed_job(flags):
    return _outcome(_restartable(flags, "calm"))


def killed_job(flags):
    from tqdm import tqdm

    from ringkas.train.step import Trainer

    tqdm.set_lock(threading.RLock())  # Its own would outlive the process, and cause a warning.

    def step_and_die(trainer, state, batch, number, *more, step=Trainer.step):
        if number == _KILLED_STEP:
            while not (flags.scratch / "killed" / f"checkpoint_{_SAVED_STEP}").exists():
                time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGKILL)
        return step(trainer, state, batch, number, *more)

    Trainer.step = step_and_die
    _restartable(flags, "killed")


def resumed_job(flags):
    from ringkas.checkpoints.run_folder import RunFolder

    resumed_at = RunFolder(flags.scratch / "killed").steps()[-1]
    return resumed_at, _outcome(_restartable(flags, "killed"))


def decoding(flags):
    """Times beam search. Its scores must be those that teacher forcing gives its texts."""
    from ringkas.decoding.engine import Engine
    from ringkas.decoding.generator import Request, Target
    from ringkas.decoding.scheduler import Scheduler
    from ringkas.devices.hardware import Hardware
    from ringkas.spec.decoding import Decoding
    from ringkas.train.scoring import score_targets

    config, hardware, vocabulary = network_config(flags.model), Hardware(), _vocabulary()
    params = _random_params(config)
    spec, prefix = _spec(flags), [vocabulary.target_marker_ids["summary"]]
    examples = train_step.made_examples(flags.lengths, config.vocab_size)
    sources = [examples.pair(index)[0] for index in range(8 * flags.batch_size)]
    target = Target("summary", prefix, Decoding())
    requests = [Request(source.tolist(), [target]) for source in sources]
    generate = Scheduler(Engine(spec, config, vocabulary, params, hardware)).generate
    generate(requests)
    start = time.perf_counter()
    results = generate(requests)
    rate = len(requests) / (time.perf_counter() - start)

    best = [beams[0] for (beams,) in results[:8]]
    end = vocabulary.end_id
    texts = [x.tokens[: x.tokens.index(end) + 1] if end in x.tokens else x.tokens for x in best]
    pairs = [(source, np.array(prefix + x)) for source, x in zip(sources, texts, strict=False)]
    means = score_targets(config, vocabulary, params, hardware, pairs) / list(map(len, texts))
    error = float(np.abs(means - [each.score for each in best]).max())
    found = f"beam 4: {rate:,.1f} articles/s; scores within {error:.4f} of teacher forcing's"
    return [("Decoding", error < _SCORE_TOLERANCE, found)]


def _attention_error(model, backend, lengths):
    """Returns whether cuDNN ran, and the greatest relative error in a matrix's gradient."""
    import jax

    from ringkas.devices.backend import Backend
    from ringkas.train.batches import Batches
    from ringkas.train.loss import loss_and_gradients

    # Without an encoder, nothing reads the last layer's attention over the source.
    config = network_config(model, layers=1 if network_config(model).has_encoder else 2)
    config = dataclasses.replace(config, vocab_size=512, mlp_dim=128)
    fitted = config.fit_lengths({"inputs": lengths[0], "targets": lengths[1]})
    examples = train_step.made_examples(fitted.values(), config.vocab_size)
    batch = Batches([examples], _vocabulary(), batch_size=4, seed=0)(0)
    params, key = _random_params(config), jax.random.key(0)

    def gradients(backend):
        def step(params, batch):
            return loss_and_gradients(params, config.build(backend), batch, key, 0.1, 0.0)[1]

        program = jax.jit(step).lower(params, batch).compile(backend.compiler_options())
        arrays = jax.tree.leaves(jax.device_get(program(params, batch)))
        return "__cudnn$fmha" in program.as_text(), [x for x in arrays if x.ndim > 1]

    is_fused, actual = gradients(backend)
    _, expected = gradients(Backend(backend.dtype, backend.activation_dtype))
    norm = np.linalg.norm
    errors = [norm(a - b) / (norm(b) or 1) for a, b in zip(actual, expected, strict=True)]
    return is_fused, float(np.max(errors))


def _random_params(config):
    """They are made on the host, which takes no compiling."""
    import jax

    from ringkas.models.network import param_shapes

    random = np.random.default_rng(0)

    def draw(path, like):
        noise = 0.02 * random.standard_normal(like.shape, np.float32)
        return noise + 1 if path[-1].key == "scale" else noise

    return jax.tree.map_with_path(draw, param_shapes(config.build()))


def _train(flags, name, config, steps, **settings):
    """Runs the training loop as a job does, from the folder's checkpoint if it has one."""
    from ringkas.checkpoints.run_folder import RunFolder
    from ringkas.checkpoints.training_record import TrainingRecord
    from ringkas.devices.hardware import Hardware
    from ringkas.devices.memory import device_memory
    from ringkas.train.batches import Batches
    from ringkas.train.loop import train_loop
    from ringkas.train.microbatches import fewest_microbatches
    from ringkas.train.optimizer import Optimizer
    from ringkas.train.settings import Training
    from ringkas.train.shapes import Layout, choose_shapes
    from ringkas.train.step import Trainer, TrainState

    mesh, backend = Hardware().mesh(), Hardware().backend()
    size = flags.batch_size * mesh.size
    training = Training(steps, batch_size=size, log_period=max(1, steps // 12), **settings)
    trainer = Trainer(config.build(backend), Optimizer(), training, steps, mesh)
    examples = train_step.made_examples(flags.lengths, config.vocab_size)
    batches = Batches([examples], _vocabulary(), size, seed=0)

    def shapes_of(count):
        return choose_shapes(batches.sampler, Layout.of(mesh, backend, count))

    batches.shapes = fewest_microbatches(trainer, shapes_of, device_memory())
    record = TrainingRecord(config, history=[{"from_step": 1}])
    run = RunFolder.create(flags.scratch / name, _spec(flags), record, _vocabulary())
    if saved := run.steps():
        state = TrainState(**run.restore(saved[-1], trainer.abstract_state._asdict()))
    else:
        state = trainer.initial_state({})
    train_loop(trainer, state, batches, run)
    return run, trainer, batches.shapes[0]


def _restartable(flags, name):
    """Trains one layer, which has every kind of kernel that the whole model has."""
    config = network_config(flags.model, layers=1)
    config = dataclasses.replace(config, vocab_size=min(config.vocab_size, 32128))
    return _train(flags, name, config, _RESTARTED_STEPS, checkpoint_period=_SAVED_STEP)[0]


def _outcome(run):
    """Returns a run's losses, and a hash of its last parameters."""
    import jax

    from ringkas.devices.hardware import Hardware
    from ringkas.log_files import read_log

    digest = hashlib.sha256()
    for array in jax.tree.leaves(run.restore_params(_RESTARTED_STEPS, Hardware().mesh())):
        digest.update(np.asarray(array).tobytes())
    return [line["loss"] for line in read_log(run.path / "metrics.jsonl")], digest.hexdigest()


def _median(flags, metric):
    """Of the timed run's lines but the first two, which include compiling."""
    from etils import epath

    from ringkas.log_files import read_log

    lines = list(read_log(epath.Path(flags.scratch, "timed", "metrics.jsonl")))
    return statistics.median(line[metric] for line in lines[2:])


def _platform():
    import jax

    from ringkas.devices.hardware import Hardware

    return jax.default_backend(), jax.device_count(), Hardware(attention="plain").backend().dtype


def _spec(flags):
    from ringkas.spec.model import ModelSpec

    source, target = flags.lengths
    return ModelSpec({"summary": [[]]}, lengths={"inputs": source, "targets": target})


def _vocabulary():
    from ringkas.vocabulary.base import ByteVocabulary

    return ByteVocabulary()
