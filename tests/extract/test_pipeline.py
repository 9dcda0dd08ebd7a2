import os
from dataclasses import dataclass, replace
from itertools import count, islice

import pytest

from ringkas.corpus import Article
from ringkas.corpus.values import MAX_CHARACTERS
from ringkas.errors import UserError
from ringkas.extract import extract, parallel
from ringkas.extract.methods import METHODS
from ringkas.extract.pipeline import Method
from tests.made import count_letters, sample_articles


@pytest.fixture
def use_workers(monkeypatch):
    def switch():
        monkeypatch.setattr(parallel, "cpu_count", lambda: 2)
        monkeypatch.setattr(parallel, "_SERIAL_SECONDS", 1e-9)  # After the first batch.
        monkeypatch.setattr(parallel, "_BATCH_ARTICLES", 2)

    return switch


def test_workers_keep_the_order_and_read_only_a_little_ahead(use_workers):
    use_workers()
    numbers = count()
    endless = (Article(str(number), "en") for number in numbers)
    results = parallel.map_articles(lambda article: (article.id, os.getpid()), endless, "")
    ids, processes = zip(*islice(results, 200), strict=True)
    results.close()
    assert list(ids) == [str(number) for number in range(200)]
    assert os.getpid() in processes and len(set(processes)) > 1
    assert next(numbers) < 220


def test_a_tagger_gives_the_same_tags_in_workers_as_alone(use_workers, tagger):
    # One language, as each worker takes seconds to load a language's tools.
    articles = [article for article in sample_articles("test") if article.language == "id"] * 2
    alone = [tagger(article, 10) for article in articles]
    use_workers()
    assert list(parallel.map_articles(lambda one: tagger(one, 10), articles, "")) == alone


def test_a_bad_record_late_in_the_stream_is_still_a_users_error(use_workers):
    def articles():
        yield from sample_articles("test")
        raise UserError("line 11")

    use_workers()
    with pytest.raises(UserError, match="line 11"):
        list(extract(articles(), "lead"))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("field", ["article", "title"])
def test_a_text_past_the_limit_is_refused_before_any_fitting(method, field):
    training = iter(sample_articles("train"))
    article = Article("big", "en", summary="x", **{field: "x" * (MAX_CHARACTERS + 1)})
    with pytest.raises(UserError, match=r"'big' has 2,000,001 characters.*limit is 2,000,000"):
        extract(
            [article],
            method,
            fit=training if METHODS[method].takes("fit") else None,
            embed=count_letters if METHODS[method].takes("embed") else None,
        )
    assert len(list(training)) == len(sample_articles("train"))


def test_a_text_at_the_limit_is_read():
    article = Article("1", "en", "Rain fell.".ljust(MAX_CHARACTERS))
    assert next(extract([article], "lead")).summary == "Rain fell."


@pytest.mark.parametrize("method", ["lead", "oracle", "tfidf", "yake"])
def test_no_articles_give_no_predictions(method):
    assert list(extract([], method)) == []


def test_a_prediction_holds_only_id_language_and_what_was_picked():
    article = Article("a", "Indonesian", "Banjir.", summary="Air.", keyphrases=("air",), url="u")
    assert list(extract([article], "rake")) == [Article("a", "id", keyphrases=("Banjir",))]
    assert list(extract([article], "lead")) == [Article("a", "id", summary="Banjir.")]


@pytest.mark.parametrize("method", [name for name in METHODS if name != "oracle"])
def test_an_articles_own_summary_and_tags_are_never_read(extractors, method):
    article = sample_articles("test")[0]
    bare = replace(article, summary=None, keyphrases=None)
    assert extractors[method](article, 10) == extractors[method](bare, 10)


@pytest.mark.parametrize("top", [0, -1, 2.5, "3"])
def test_top_must_be_a_count(top):
    with pytest.raises(UserError, match="top"):
        extract([], "yake", top=top)


@dataclass(frozen=True, kw_only=True)
class LongWords(Method):
    least_letters: int = 4

    def extractor(self):
        return lambda article, top: [
            word for word in article.article.split() if len(word) >= self.least_letters
        ][:top]


def test_a_line_in_the_table_adds_a_method_and_its_option(monkeypatch):
    monkeypatch.setitem(METHODS, "long", LongWords)
    articles = [Article("1", "en", "The rain flooded seven streets")]
    assert next(extract(articles, "long", top=2)).keyphrases == ("rain", "flooded")
    assert next(extract(articles, "long", least_letters=6)).keyphrases == ("flooded", "streets")
    with pytest.raises(UserError, match=r"yake cannot use --least-letters.*choose from: long\."):
        extract(articles, "yake", least_letters=6)


@pytest.mark.parametrize(
    ("option", "value"),
    [("fit", []), ("tags", []), ("threshold", 0), ("time_order", True), ("time_order", False)],
)
def test_another_methods_option_is_refused_even_if_empty_or_false(option, value):
    with pytest.raises(UserError, match=f"rake cannot use --{option.replace('_', '-')}.*tagger"):
        extract([], "rake", **{option: value})


def test_options_at_their_defaults_suit_any_method_and_an_unknown_one_none():
    assert list(extract([], "rake", top=None, fit=None, scores=False)) == []
    with pytest.raises(UserError, match="the option 'treshold'"):
        extract([], "tagger", treshold=0.5)
