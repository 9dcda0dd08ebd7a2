"""Ringkas beside transformers and CTranslate2, on the same articles, weights and cores."""

import argparse
import functools
from pathlib import Path

import decoding
import fine_tuning
from side_by_side import apart, dtype_for_all

PARTS = {
    "training": functools.partial(fine_tuning.steady_state, task="lipkey_summary", unit="tokens"),
    "targets": functools.partial(
        fine_tuning.steady_state, task="lipkey_multitask_all", unit="articles"
    ),
    "job": fine_tuning.whole_job,
    "alike": fine_tuning.train_alike,
    "beam": decoding.beam_search,
    "article": decoding.one_article,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    usual = [part for part in PARTS if part != "alike"]
    add("corpus", type=Path, help="a corpus folder with train and test splits, and all the fields")
    add("--only", nargs="+", choices=PARTS, default=usual, help="job or alike must precede beam")
    add("--model", dest="model_file", default="flan_t5_small", help="a T5's or an LLM's gin file")
    add("--batch-size", type=int, default=8)
    add("--work", type=Path, default=Path("runs/bench"), help="a folder for scratch files")
    add("--rounds", type=int, default=5)
    add("--steps", type=int, default=4, help="in a round")
    ways = ["sdpa", "eager", "sdpa+compile", "eager+compile"]
    add("--peer-training", nargs="*", choices=ways, default=ways[:1])
    add("--peer-batch", type=int, default=16, help="articles that a peer decodes at once")
    add("--dtype", default="auto", help="for ringkas and transformers, as the macro DTYPE")
    add(
        "--baseline", type=Path, metavar="FOLDER", help="a checkout of another version, to race too"
    )
    flags = parser.parse_args()
    flags.corpus, flags.work = flags.corpus.absolute(), flags.work.absolute()
    flags.baseline = flags.baseline and flags.baseline.absolute()
    flags.dtype = dtype_for_all(flags.dtype)
    flags.model, flags.has_encoder = apart(fine_tuning.describe_model, flags)
    print(f"Ringkas and transformers multiply in {flags.dtype}.")
    flags.work.mkdir(parents=True, exist_ok=True)
    for part in flags.only:
        PARTS[part](flags)


if __name__ == "__main__":
    main()
