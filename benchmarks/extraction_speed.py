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
from statistics import median
from typing import Any

from ringkas.corpus import Article, open_corpus
from ringkas.extract import extract
from ringkas.extract.methods import METHODS
from ringkas.metrics import score_articles
from ringkas.report.table import format_table

WITHOUT_ENCODER = {name: method for name, method in METHODS.items() if not method.takes("embed")}
TURN = 60  # Articles. The two sides take turns, so that a busy spell slows both.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("what", choices=["yake", "length", "articles"])
    flags = parser.parse_args()
    if flags.what == "yake":
        names = ("id_news", "ru_news", "openreview_en")
        print(format_table({name: side_by_side(flags.corpora / name) for name in names}))
    elif flags.what == "length":
        print(format_table(by_length(flags.corpora / "id_news")))
    else:
        print(format_table(by_articles(flags.corpora / "openreview_en")))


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


def by_length(folder: Path) -> dict[str, dict[str, float]]:
    """Real articles joined into one text, so that its vocabulary grows with its length."""
    corpus = open_corpus(folder)
    articles, training = list(corpus.read("train")), list(corpus.read("dev"))
    text = "\n".join(article.article for article in articles)
    short, long = (replace(articles[0], article=text[:n]) for n in (100_000, 1_000_000))
    rows = {}
    for name, method in WITHOUT_ENCODER.items():
        options = {"fit": training} if method.takes("fit") else {}
        pick = method(**options).extractor()
        rows[name] = growth(partial(pick, short, method.top), partial(pick, long, method.top), 7)
    return rows


def by_articles(folder: Path) -> dict[str, dict[str, float]]:
    """The whole job: a method that learns is first fitted on the same articles."""
    articles = list(open_corpus(folder).read("train"))[:1000]

    def job(name: str, some: list[Article]) -> None:
        list(extract(some, name, fit=some if METHODS[name].takes("fit") else None))

    return {
        name: growth(partial(job, name, articles[::10]), partial(job, name, articles), 1)
        for name in WITHOUT_ENCODER
    }


def growth(small: Callable[[], Any], large: Callable[[], Any], rounds: int) -> dict[str, float]:
    """Medians over rounds. A round runs the small job ten times, around one large one."""
    small()  # Loads the word lists.
    times = []
    for _ in range(rounds):
        before, tenfold, after = seconds(small, 5), seconds(large, 1), seconds(small, 5)
        times.append(((before + after) / 10, tenfold))
    return {
        "1x ms": 1000 * median(once for once, _ in times),
        "10x ms": 1000 * median(tenfold for _, tenfold in times),
        "ratio": median(tenfold / once for once, tenfold in times),
    }


def seconds(job: Callable[[], Any], repeats: int) -> float:
    start = time.process_time()
    for _ in range(repeats):
        job()
    return time.process_time() - start


if __name__ == "__main__":
    main()
