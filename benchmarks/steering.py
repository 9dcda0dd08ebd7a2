"""Titles under a limit and as alternatives: their ROUGE-1, their endings and their CPU time.

python benchmarks/steering.py ARTICLES MODEL [--count 200] [--limit 70] [--only limit]
"""

import argparse
import itertools
import time
from dataclasses import replace

import numpy as np

from ringkas.cli.process import tune_process
from ringkas.corpus import read_articles
from ringkas.eval import Predictor
from ringkas.metrics import score_articles
from ringkas.text import normal_form, words


def rouge(title, article):
    scores = score_articles([replace(article, title=title, summary=None)], [article])
    return scores["title/rouge1"]


def word_set(text, article):
    return set(words(normal_form(text), article.language))


def report(name, articles, titles, seconds, limit):
    """`titles` has each article's alternatives."""
    pairs = list(zip(titles, articles, strict=True))
    scores = [[rouge(text, article) for text in texts] for texts, article in pairs]
    overlaps = [
        len(a & b) / max(1, min(len(a), len(b)))
        for texts, article in pairs
        for a, b in itertools.combinations([word_set(x, article) for x in texts], 2)
    ]
    best, count = np.mean(list(map(max, scores))), np.mean(list(map(len, titles)))
    print(
        f"{name}: ROUGE-1 {np.mean([x[0] for x in scores]):.1f}, "
        f"of the best {best:.1f} of {count:.1f}; "
        f"overlap {np.mean(overlaps or [0]):.2f}, at most {max(overlaps, default=0):.2f}; "
        f"{sum(len(x[0]) > limit for x in titles)} over {limit} characters; "
        f"{1000 * seconds / len(articles):.0f} CPU ms for each"
    )
    # A stump would be among these, which a reader must tell from rare words.
    known = set().union(*(word_set(f"{x.article} {x.title}", x) for x in articles))
    lasts = (words(normal_form(texts[0]), article.language)[-1:] for texts, article in pairs)
    unknown = [word for word in itertools.chain(*lasts) if word not in known]
    print(f"  last words that no article has: {unknown}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("articles")
    parser.add_argument("model")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--limit", type=int, default=70)
    parser.add_argument("--only", nargs="+", default=["beams", "limit", "varied"])
    flags = parser.parse_args()
    tune_process()
    articles = list(itertools.islice(read_articles(flags.articles), flags.count))
    bodies = [replace(each, title=None, summary=None) for each in articles]
    predictor = Predictor(flags.model)
    settings = {
        "beams": {"alternatives": 4, "max_overlap": 1},  # The same search as for one title.
        "limit": {"alternatives": 1, "max_chars": flags.limit},
        "varied": {"alternatives": 4},
    }
    for name in flags.only:
        start = time.process_time()
        found = list(predictor.predict(bodies, ["title"], decoding={"title": settings[name]}))
        seconds = time.process_time() - start
        titles = [[x.text for x in each.alternatives["title"]] for each in found]
        report(name, articles, titles, seconds, flags.limit)


if __name__ == "__main__":
    main()
