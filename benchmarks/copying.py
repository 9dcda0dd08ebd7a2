"""Scores the summaries and titles that need no model, on a corpus's test split.

    python benchmarks/copying.py CORPUS

They are the fitted Lead, Lead-1, and for papers' abstracts the sentence that says what is new.
"""

import argparse
import logging
import re

from ringkas.corpus import open_corpus
from ringkas.extract import extract
from ringkas.extract.lead import FITTED_LEAD, LEAD_FIELDS
from ringkas.metrics import score_articles
from ringkas.report import format_table
from ringkas.text import sentences

CLAIM = re.compile(r"\b(we (propose|introduce|present)|this (paper|work))\b", re.IGNORECASE)


def one_sentence(article, pattern):
    """Returns a prediction of the first sentence that has the pattern, or else of the first."""
    found = sentences(article.article, article.language)
    text = next((each for each in found if re.search(pattern, each)), found[0])
    return article.with_values({"keyphrases": None} | dict.fromkeys(LEAD_FIELDS, text))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    corpus = open_corpus(parser.parse_args().corpus)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    test = list(corpus.read("test"))
    systems = {
        FITTED_LEAD: extract(test, "lead", fit=corpus.read("train"), keep_leaks=True),
        "Lead-1": [one_sentence(article, "") for article in test],
    }
    if any(CLAIM.search(article.article) for article in test):
        systems["claim"] = [one_sentence(article, CLAIM) for article in test]
    print(format_table({name: score_articles(each, test) for name, each in systems.items()}))


if __name__ == "__main__":
    main()
