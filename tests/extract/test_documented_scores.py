import re
from pathlib import Path

import pytest

from ringkas.corpus import open_corpus
from ringkas.extract import extract
from ringkas.metrics import score_articles

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("method", "claim"),
    [pytest.param("tagger", "the tagger", marks=pytest.mark.large), ("yake", "YAKE")],
)
def test_the_documented_recall_on_indonesian_news_is_what_is_measured(shared, method, claim):
    corpus = open_corpus(shared / "corpora/id_news")
    articles = list(corpus.read("test"))
    found = extract(articles, method, fit=corpus.read("train") if method == "tagger" else None)
    measured = score_articles(found, articles)["keyphrases/em_r@10"]

    page, readme = ((ROOT / name).read_text() for name in ("docs/extraction.md", "README.md"))
    table = page[page.index("| Method | `id_news` |") :]
    in_table = float(re.search(rf"\| `{method}` \| \**([\d.]+)", table)[1])
    # A newer ICU or LightGBM may move a few tags.
    assert in_table == pytest.approx(measured, abs=0.5)
    assert float(re.search(rf"{claim}\s+recalls\s+(\d+)%", readme)[1]) == round(in_table)
