"""The fitted Lead."""

from dataclasses import replace

import pytest

from ringkas.corpus import Article
from ringkas.errors import UserError
from ringkas.extract import extract, lead
from ringkas.metrics import rouge
from tests.made import sample_articles

BODY = "Rain shut the old bridge. Repairs will last until spring. Nobody was hurt."


def copied(articles, fit, **options):
    return [(x.summary, x.title) for x in extract(articles, "lead", fit=fit, **options)]


def test_one_pass_gives_each_opening_its_rouge1():
    articles = sample_articles("dev")
    assert {article.language for article in articles} == {"en", "id"}
    for article in articles:
        texts = (opening.of(article) for opening in lead._OPENINGS)
        expected = [rouge(article.summary, text, article.language)["rouge1"] for text in texts]
        assert list(lead._rouge1_of_openings(article, "summary")) == pytest.approx(expected)


@pytest.mark.parametrize("use_title", [True, False])
def test_each_field_and_language_has_its_own_length(use_title):
    fit = [
        Article("1", "en", BODY, summary=BODY.removesuffix(" Nobody was hurt."), title="Rain shut"),
        Article("2", "zh", "下雨了一天。河水上涨。路断了。", summary="下雨了"),
    ]
    articles = [
        Article("3", "en", "Our choir won.\nIt sang well. Then it went home."),
        Article("4", "zh", "市场今天开门了。人很多。"),
        Article("5", "en", ""),
    ]
    assert copied(articles, fit, use_title=use_title) == [
        ("Our choir won. It sang well.", "Our choir"),
        ("市场今", "市场"),  # No Chinese article has a title, so English gives its length.
        ("", ""),
    ]


def test_a_headline_left_in_the_body_is_not_copied():
    title = "Storm closes crossing over river"
    article = Article("1", "en", f"{title}\n{BODY}", title=title)
    assert copied([article], [article]) == [(None, "Rain shut the old bridge.")]


def test_the_sample_is_drawn_from_the_whole_archive(monkeypatch):
    monkeypatch.setattr(lead, "SAMPLE_SIZE", 10)
    early = Article("", "en", BODY, title="Rain shut")
    fit = [early] * 10 + [replace(early, title="Rain shut the old")] * 200
    assert len(lead._samples(fit, ["title"])["en", "title"]) == 10
    assert copied([early], fit) == [(None, "Rain shut the old")]


@pytest.mark.parametrize(
    ("options", "message"), [({}, "No training article has a summary"), ({"top": 1}, "--top out")]
)
def test_what_cannot_be_fitted_is_refused(options, message):
    articles = [Article("1", "en", BODY)]
    with pytest.raises(UserError, match=message):
        copied(articles, articles, **options)
