"""Scores the extraction methods on real corpora.

    python benchmarks/extraction_quality.py CORPORA [--split dev] [--only id_news ...]

CORPORA holds the corpus folders named in `CORPORA` below, and MAKED's sample in `maked`. Choose
settings with `--split dev`, which reads no test file and leaves MAKED's sample out.
"""

import argparse
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from ringkas.corpus import Article, open_corpus, read_articles
from ringkas.extract import extract
from ringkas.extract.embedding import EMBEDDING_MODEL
from ringkas.extract.methods import METHODS
from ringkas.metrics import score_articles, score_by_language
from ringkas.report.table import format_table

# Each corpus's language, and the convention and score that its published figures use.
CORPORA = {
    "id_news": ("id", "lipkey", "em_r@10"),
    "ru_news": ("ru", "lipkey", "em_r@10"),
    "openreview_en": ("en", "lipkey", "em_r@10"),
    "csl_zh": ("zh", "lipkey", "em_r@10"),
    "inspec": ("en", "meng", "f1@10"),
}
UNSUPERVISED = ["rake", "tfidf", "yake", "textrank", "multipartite"]
SOUTH_ASIAN = ("hi", "bn", "ta", "te", "mr", "gu", "pa", "ne", "si")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--only", nargs="+", default=[*CORPORA, "maked"], metavar="CORPUS")
    parser.add_argument("--methods", nargs="+", default=[*UNSUPERVISED, "frequent", "tagger"])
    flags = parser.parse_args()
    logging.disable()
    for name in flags.only:
        if name != "maked":
            print(corpus_table(flags.corpora / name, flags.split, flags.methods), end="\n\n")
        elif flags.split == "test":
            print(maked_table(flags.corpora / name, flags.methods), end="\n\n")


def corpus_table(folder: Path, split: str, methods: Sequence[str]) -> str:
    language, convention, key = CORPORA[folder.name]
    corpus = open_corpus(folder, language=language)
    train = list(corpus.read("train"))
    if split in corpus.splits:
        held_out = list(corpus.read(split))
    else:
        cut = 3 * len(train) // 4
        train, held_out = train[:cut], train[cut:]
    rows = {}
    for method in methods:
        start = time.process_time()
        predictions = extract(held_out, method, **needs(method, train))
        fitting = time.process_time() - start
        scores = score_articles(predictions, held_out, convention=convention)
        rows[method] = {
            name: scores[f"keyphrases/{name}"]
            for name in (key, "present_r@10", "absent_r@10", "ceiling")
        } | {"fit CPU s": fitting}
    return format_table(rows, f"{folder.name} {split}, {convention}")


def needs(method: str, train: list[Article]) -> dict[str, Any]:
    if METHODS[method].takes("embed"):
        from ringkas.eval import Embedder

        return {"embed": Embedder(EMBEDDING_MODEL).means}
    return {"fit": train} if METHODS[method].takes("fit") else {}


def maked_table(folder: Path, methods: Sequence[str]) -> str:
    """em-R@10 of the keyworded articles. `tfidf` counts phrases in those articles alone."""
    articles: list[Article] = [
        article
        for article in read_articles(folder)
        if article.keyphrases and article.language in SOUTH_ASIAN
    ]
    key, rows = "keyphrases/em_r@10", {}
    for method in (name for name in methods if name in UNSUPERVISED):
        for use_title in (False, True):
            predictions = list(extract(articles, method, use_title=use_title))
            scores = score_by_language(predictions, articles)
            row = {code: scores[code][key] for code in SOUTH_ASIAN}
            rows[method + " + title" * use_title] = row | {
                "languages": fmean(row.values()),
                "articles": score_articles(predictions, articles)[key],
            }
    return format_table(rows, f"maked, {len(articles)} articles")


if __name__ == "__main__":
    main()
