"""Scores the summaries and titles that need no model: parts of the article, copied.

    python benchmarks/copying.py CORPUS

Each kind's length is chosen by ROUGE-1 on the dev split, and scored on the test split.
"""

import argparse
import re

from ringkas.corpus import Article, open_corpus
from ringkas.metrics import score_articles
from ringkas.text import sentences

# In a paper's abstract, the sentence that says what is new.
CLAIM = re.compile(r"\b(we (propose|introduce|present)|this (paper|work))\b", re.IGNORECASE)


def first_sentences(article, count):
    return " ".join(sentences(article.article, article.language)[:count])


def first_words(article, count):
    return " ".join(article.article.split()[:count])


def claim(article, count):
    found = sentences(article.article, article.language)
    return next(filter(CLAIM.search, found), found[0])


KINDS = {
    first_sentences: (1, 2, 3),
    first_words: (10, 15, 20, 30, 40, 60, 80),
    claim: (1,),
}


def rouge(articles, field, copy, count):
    copied = [Article(x.id, x.language, **{field: copy(x, count)}) for x in articles]
    scores = score_articles(copied, articles)
    return [scores[f"{field}/{name}"] for name in ("rouge1", "rouge2", "rougeL")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    corpus = open_corpus(parser.parse_args().corpus)
    dev, test = (list(corpus.read(split)) for split in ("dev", "test"))
    for field in ("summary", "title"):
        for copy, counts in KINDS.items() if any(getattr(x, field) for x in test) else ():
            best = max(counts, key=lambda count: rouge(dev, field, copy, count)[0])
            scores = " ".join(f"{score:5.1f}" for score in rouge(test, field, copy, best))
            print(f"{field:8}{copy.__name__:16}{best:3} {scores}")


if __name__ == "__main__":
    main()
