"""One training step beside transformers', on the same examples, from random weights.

It needs no TensorFlow, no network and no data, so it runs on any GPU that JAX and torch both see.
"""

import argparse
import functools
import os

import numpy as np
from model_sizes import MODELS, t5_config
from peer_training import articles_of, as_passes, grouped_by_length, stepper, token_count
from side_by_side import apart, dtype_for_all, least_seconds, race, show


def made_examples(limits, vocab_size):
    """Examples whose lengths vary up to the limits, with tokens as unevenly spread as words."""
    from ringkas.train.sampling import Examples

    random, arrays = np.random.default_rng(0), []
    for limit in limits:
        lengths = np.clip(random.normal(0.55 * limit, 0.15 * limit, 4096), 4, limit).astype(int)
        offsets = np.cumsum([0, *lengths])
        tokens = np.minimum(300 + random.zipf(1.3, offsets[-1]), vocab_size - 1)
        tokens[offsets[1:] - 1] = 1
        arrays += [tokens, offsets]
    return Examples(*arrays)


def make_batches(flags, backend=None):
    """Made examples, batched as training batches them."""
    from ringkas.devices.partitioning import make_mesh
    from ringkas.train.batches import Batches
    from ringkas.train.shapes import Layout
    from ringkas.vocabulary.base import ByteVocabulary

    examples = made_examples(flags.lengths, t5_config(flags.model).vocab_size)
    layout = Layout.of(make_mesh(), backend) if backend else Layout()
    return Batches([examples], ByteVocabulary(), flags.batch_size, 0, layout)


def round_steps(flags, number):
    return range(number * flags.steps, (number + 1) * flags.steps)


def bound(flags):
    """Tokens a second, if the device did nothing but the products that they need."""
    batches = list(map(make_batches(flags), range(flags.rounds * flags.steps)))
    tokens = sum(token_count(articles_of(batch)) for batch in batches)
    return tokens / least_seconds(t5_config(flags.model), batches, flags.dtype)


def ours(flags):
    from ringkas.devices.host_memory import tune_allocator

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The peer shares the GPU.
    tune_allocator()
    from ringkas.devices.hardware import select_backend
    from ringkas.devices.partitioning import make_mesh
    from ringkas.train.optimizer import Optimizer
    from ringkas.train.settings import Training
    from ringkas.train.step import Trainer

    backend = select_backend(flags.dtype, attention=flags.attention)
    print(backend, flush=True)
    batches = list(map(make_batches(flags, backend), range(flags.rounds * flags.steps)))
    tokens = [token_count(articles_of(batch)) for batch in batches]
    trainer = Trainer(
        t5_config(flags.model).build(backend),
        Optimizer(),
        Training(len(batches), batch_size=flags.batch_size),
        1000,
        make_mesh(),
    )
    state = trainer.initial_state({})

    def run(steps):
        nonlocal state
        for step in steps:
            state, metrics = trainer.step(state, batches[step], 100)  # Past the warm-up.
        assert np.isfinite(metrics["loss"])
        print(f"Our loss after {int(state.step)} steps: {metrics['loss']:.3f}", flush=True)
        return sum(tokens[step] for step in steps)

    run({batch.shape: step for step, batch in enumerate(batches)}.values())
    return lambda number: run(round_steps(flags, number))


def theirs(flags):
    os.environ["JAX_PLATFORMS"] = "cpu"  # Only the batches come from ringkas.
    import torch
    import transformers

    vocab, width, heads, mlp, layers = MODELS[flags.model]
    config = transformers.T5Config(
        vocab_size=vocab,
        d_model=width,
        num_heads=heads,
        d_ff=mlp,
        num_layers=layers,
        feed_forward_proj="gated-gelu",
        decoder_start_token_id=0,
    )
    model = transformers.T5ForConditionalGeneration(config)
    model.lm_head.weight = torch.nn.Parameter(torch.randn(vocab, width) * width**-0.5)
    take_steps, batches = stepper(model, flags.dtype, flags.compile), make_batches(flags)
    grouped = grouped_by_length(
        [articles_of(batches(i)) for i in range(flags.rounds * flags.steps)]
    )

    def run(steps):
        take_steps(as_passes(grouped[step]) for step in steps)
        return sum(token_count(grouped[step]) for step in steps)

    run(range(2))
    return lambda number: run(round_steps(flags, number))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="flan_t5_small")
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--lengths", type=int, nargs=2, default=(512, 64), help="source, target")
    parser.add_argument("--steps", type=int, default=3, help="in a round")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--compile", action="store_true", help="give the peer torch.compile")
    parser.add_argument("--dtype", default="auto", help="for both sides, as the macro DTYPE")
    parser.add_argument("--attention", default="auto", help="ours, as Hardware.attention")
    flags = parser.parse_args()
    flags.dtype = dtype_for_all(flags.dtype)
    most = apart(bound, flags)
    contenders = {"ringkas": ours, "transformers": theirs}
    results = race({k: functools.partial(v, flags) for k, v in contenders.items()}, flags.rounds)
    title = f"Training {flags.model} in {flags.dtype}, batch {flags.batch_size}"
    show(title, "tokens", results, most)


if __name__ == "__main__":
    main()
