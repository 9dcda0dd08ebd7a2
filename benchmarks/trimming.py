"""A training step of mT5-small's shape with XLM-R's 250,000 pieces, trimmed and not.

    python benchmarks/trimming.py CORPUS --work FOLDER

The weights are random, and are loaded from a transformers folder as real ones would be.
"""

import argparse
import functools
import shutil
from pathlib import Path

from side_by_side import apart, race, show


def make_model(folder):
    import torch
    import transformers
    from huggingface_hub import hf_hub_download

    model = transformers.MT5ForConditionalGeneration(transformers.MT5Config())
    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) / 25)
    model.save_pretrained(folder)
    shutil.copy(hf_hub_download("FacebookAI/xlm-roberta-base", "tokenizer.json"), folder)


def contender(flags, trim):
    from ringkas.cli.process import tune_process

    tune_process()
    from ringkas.checkpoints.run_folder import RunFolder, Saver
    from ringkas.files import absolute
    from ringkas.jobs import Data, Model, Training
    from ringkas.jobs.job import Job
    from ringkas.jobs.training_plan import TrainingPlan

    folder, data = absolute(flags.work / f"trim_{trim}"), Data("lipkey_summary", flags.corpus)
    folder.rmtree(missing_ok=True)
    model = Model(str(flags.work / "model"), trim_vocabulary=trim)
    plan = TrainingPlan(folder, Job(model, data, Training(100, eval_period=0)))
    params = plan.initial_weights()
    trainer = plan.trainer()
    state = trainer.initial_state(params)
    del params

    def step(number):
        nonlocal state
        state, metrics = trainer.step(state, plan.batches(number), number + 1)
        assert metrics["loss"] < float("inf")
        return 1

    for number in {plan.batches(n).shape: n for n in range(flags.rounds)}.values():
        step(number)
    saver = Saver(RunFolder.create(folder, plan.spec, plan.record, plan.vocabulary), 1)
    saver.save(1, state._asdict())
    saver.close()
    size = sum(x.stat().st_size for x in Path(folder, "checkpoint_1").rglob("*") if x.is_file())
    folder.rmtree()
    vocabulary = plan.vocabulary
    ids = [i for each in data.corpus().read("test") for i in vocabulary.encode(each.article)]
    print(
        f"{vocabulary.first_marker_id:,} pieces: a checkpoint has {size / 1e9:.2f} GB; the test "
        f"articles have {len(ids):,} tokens, {ids.count(vocabulary.unknown_id)} of them unknown.",
        flush=True,
    )
    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5, help="of one step")
    flags = parser.parse_args()
    if not (flags.work / "model").exists():
        apart(make_model, flags.work / "model")
    sides = {"trimmed": True, "untrimmed": False}
    contenders = {name: functools.partial(contender, flags, x) for name, x in sides.items()}
    show("A step at batch 8", "steps", race(contenders, flags.rounds))


if __name__ == "__main__":
    main()
