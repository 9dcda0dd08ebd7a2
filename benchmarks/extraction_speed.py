"""Times extraction on one core, in CPU seconds.

    taskset -c 0 python benchmarks/extraction_speed.py CORPORA yake|length|articles

`yake` runs our YAKE and the yake package side by side, which needs `pip install yake`. `length` and
`articles` give the cost of ten times the input. CORPORA holds the folders `id_news`, `ru_news` and
`openreview_en`.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ringkas.corpus import Article, open_corpus
from ringkas.extract import extract
from ringkas.extract.methods import METHODS
from ringkas.metrics import score_articles
from ringkas.report.terminal import format_table
from ringkas.text import sentence_spans, word_spans

TURN = 60  # Articles. The two sides take turns, so that a busy spell slows both.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("what", choices=["yake", "length", "articles"])
    flags = parser.parse_args()
    if flags.what == "yake":
        names = ("id_news", "ru_news", "openreview_en")
        print(format_table({name: side_by_side(flags.corpora / name) for name in names}))
    else:
        print(format_table(scaling(flags.corpora / "id_news", flags.what)))


def side_by_side(folder: Path) -> dict[str, float]:
    """One pass over the test split, after one article to load each side's word lists."""
    import yake  # AGPL: a peer in this benchmark, never a dependency.

    articles = list(open_corpus(folder).read("test"))
    peer = yake.KeywordExtractor(lan=articles[0].language, n=3, top=10)

    def theirs(some: Sequence[Article]) -> list[Article]:
        # After a full stop: with a blank line alone, the package scores much lower.
        found = (peer.extract_keywords(f"{one.title}. {one.article}") for one in some)
        return [
            Article(one.id, one.language, keyphrases=tuple(phrase for phrase, _ in phrases))
            for one, phrases in zip(some, found, strict=True)
        ]

    sides = {"package": theirs, "ours": lambda some: list(extract(some, "yake"))}
    spent, predictions = dict.fromkeys(sides, 0.0), {name: [] for name in sides}
    for method in sides.values():
        method(articles[:1])
    for first in range(0, len(articles), TURN):
        for name, method in sides.items():
            start = time.process_time()
            predictions[name] += method(articles[first : first + TURN])
            spent[name] += time.process_time() - start
    row = {}
    for name in sides:
        row[f"{name}/s"] = len(articles) / spent[name]
        row[f"{name} em_r@10"] = score_articles(predictions[name], articles)["keyphrases/em_r@10"]
    return row | {"speed-up": row["ours/s"] / row["package/s"]}


def scaling(folder: Path, what: str) -> dict[str, dict[str, float]]:
    """Distinct real articles, so that the vocabulary grows as it would in use."""
    corpus = open_corpus(folder)
    articles, training = list(corpus.read("train"))[:500], list(corpus.read("dev"))
    small, large = articles[::10], articles
    if what == "length":
        text = "\n".join(article.article for article in articles)
        small, large = ([replace(articles[0], article=text[:n])] for n in (100_000, 1_000_000))
    jobs: dict[str, Callable[[Article], Any]] = {
        "words": lambda one: word_spans(one.article, one.language),
        "sentences": lambda one: sentence_spans(one.article, one.language),
    }
    for name, method in METHODS.items():
        if extractor := method.ready or (method.fit and method.fit(training)):
            jobs[name] = partial(lambda pick, top, one: pick(one, top), extractor, method.top)
    size = [sum(len(one.article) for one in some) for some in (small, large)]
    print(f"{len(small)} and {len(large)} articles, of {size[0]:,} and {size[1]:,} characters")
    rows = {}
    for name, job in jobs.items():
        # The best of three, so both sizes find the caches of words and stems filled.
        once, tenfold = (min(seconds(job, some) for _ in range(3)) for some in (small, large))
        rows[name] = {"1x ms": 1000 * once, "10x ms": 1000 * tenfold, "ratio": tenfold / once}
    return rows


def seconds(job: Callable[[Article], Any], articles: Sequence[Article]) -> float:
    start = time.process_time()
    for article in articles:
        job(article)
    return time.process_time() - start


if __name__ == "__main__":
    main()
