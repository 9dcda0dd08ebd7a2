"""Times the way from a corpus folder to batches, on generated corpora up to LipKey's size."""

import argparse
import json
import os
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from side_by_side import apart

import ringkas

BATCH_SIZE = 400


def write_corpus(folder, count):
    """Articles of about 440 words, drawn from the words of the bundled sample."""
    lines = (Path(ringkas.__file__).parent / "sample" / "train.jsonl").read_text().splitlines()
    words = np.array([word for line in lines for word in json.loads(line)["article"].split()])
    random = np.random.default_rng(0)

    def text(length):
        return " ".join(random.choice(words, length).tolist())

    folder.mkdir()
    with (folder / "train.jsonl").open("w") as file:
        for number in range(count):
            record = {"id": number, "language": "id", "article": text(random.integers(140, 740))}
            record |= {"title": text(9), "summary": text(25), "keyphrases": text(4).split()}
            file.write(json.dumps(record) + "\n")


def start_job(folder, began):
    """All that `ringkas train` does before its first step, but for loading the weights."""
    from ringkas.cli.process import tune_process

    tune_process()
    from ringkas.jobs import Data, Model, Training
    from ringkas.jobs.job import Job
    from ringkas.jobs.training_plan import TrainingPlan

    model, data = Model("google/flan-t5-small"), Data("lipkey_multitask_all", str(folder))
    training = Training(epochs=60, batch_size=BATCH_SIZE, eval_period=0)
    plan = TrainingPlan(folder / "run", Job(model, data, training))
    plan.batches(0)
    figures = {
        "seconds to the first batch": time.time() - began,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }
    for name, steps in (("step 100", [100]), ("step 1,000,000", [10**6]), ("", range(64, 128))):
        start = time.perf_counter()
        for step in steps:
            plan.batches(step)
        taken = time.perf_counter() - start
        if name:
            figures[f"seconds to go on at {name}"] = taken
        else:
            figures["examples a second"] = len(steps) * BATCH_SIZE / taken
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--articles", type=int, nargs="+", default=[10_500, 105_000])
    for count in parser.parse_args().articles:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["RINGKAS_CACHE"] = f"{scratch}/cache"
            write_corpus(folder := Path(scratch, "corpus"), count)
            for start in ("first", "second"):
                figures = apart(start_job, folder, time.time())
                print(f"{count:,} articles, {start} start")
                print("".join(f"  {v:>10,.2f} {k}\n" for k, v in figures.items()), flush=True)


if __name__ == "__main__":
    main()
