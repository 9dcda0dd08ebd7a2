import dataclasses
import math
import random
import unicodedata

import numpy as np
import pytest

from ringkas.corpus import Article, read_articles
from ringkas.corpus.minhash import first_similar, min_hashes
from ringkas.corpus.stats import describe
from ringkas.jobs.corpus_description import corpus_stats
from ringkas.metrics import score_articles
from ringkas.report.corpus_stats import corpus_tables
from ringkas.text import LANGUAGES

ONE = Article(
    "1",
    "en",
    "Rain shut the old bridge. The bridge is old.",
    title="Bridge flood",
    summary="Rain shut the bridge.",
    keyphrases=("old bridge", "heavy rain", "Old  Bridge", "flood"),
    date="2019-06-05T17:00:01+07:00",
)
TWO = Article(
    "2",
    "en",
    "Our choir won gold today.",
    summary="Choir won gold",
    keyphrases=("choir",),
    date="01 January 2023",
)
BARE = Article("3", "id", "Harga cabai naik lagi.", title=" ", keyphrases=())


def figures(*articles):
    return describe({"one": articles})["all"]


def test_every_figure_of_a_small_corpus_is_what_arithmetic_gives():
    found = figures(ONE, TWO, BARE)
    assert found.pop("years") == {"2019": 1, "2023": 1}
    assert list(found.pop("keyphrases/lengths").values()) == [2, 2, 0, 0, 0, 0, 0]
    copies = ("duplicates", "near_duplicates")
    expected = {"articles": 3, "undated": 1, "repeated_ids": 0, "mojibake": 0}
    expected |= {name + where: 0 for name in copies for where in ("", "_across_splits")}
    expected |= {f"{field}/leaked": 0 for field in ("summary", "title", "keyphrases")}
    # The field, its words and its sentences or phrases in each article, and its vocabulary.
    for field, unit, words, units, vocabulary in [
        ("article", "sentences", [9, 5, 4], [2, 1, 1], 6 + 5 + 4),
        ("summary", "sentences", [4, 3], [1, 1], 7),
        ("title", "sentences", [2], [1], 2),
        ("keyphrases", "phrases", [5, 1], [3, 1], 6),
    ]:
        expected |= {f"{field}/empty": 3 - len(words), f"{field}/vocabulary": vocabulary}
        for name, values in {"words": words, unit: units}.items():
            expected[f"{field}/{name}_mean"] = np.mean(values)
            expected[f"{field}/{name}_std"] = np.std(values)
    shares = {
        # "rain shut the bridge ." has "the bridge" and "bridge ." from different places.
        "summary/novel_1grams": 0,
        "summary/novel_2grams": 0,
        "summary/novel_3grams": (2 / 3 + 0) / 2,
        "summary/novel_4grams": 1,  # The second summary has none.
        "summary/copied": 1 / 2,
        "title/novel_1grams": 1 / 2,
        "title/novel_2grams": 1,
        "keyphrases/absent": 2 / 4,
        "keyphrases/words_absent": 2 / 6,
        "keyphrases/absent_partial": 1 / 2,  # "heavy rain"
        "keyphrases/absent_in_title": 1 / 2,  # "flood"
        **{f"keyphrases/absent_{kind}": 0 for kind in ("acronym", "morphology", "other")},
        "keyphrases/in_article": (1 / 3 + 1) / 2,
        "keyphrases/words_in_article": (3 / 5 + 1) / 2,
        "keyphrases/in_summary": (0 + 1) / 2,
        "keyphrases/words_in_summary": (2 / 5 + 1) / 2,
        "keyphrases/in_title": 1 / 3,
        "keyphrases/words_in_title": 2 / 5,
    }
    expected |= {key: 100 * share for key, share in shares.items()}
    expected |= {"keyphrases/total": 4, "keyphrases/distinct": 4}
    assert found == pytest.approx(expected | {"keyphrases/words_per_phrase": 6 / 4})


def test_a_split_or_language_has_the_figures_that_it_has_alone():
    stats = describe({"train": [ONE, BARE], "test": [TWO]})
    assert stats["splits"] == {"train": figures(ONE, BARE), "test": figures(TWO)}
    assert stats["languages"] == {"en": figures(ONE, TWO), "id": figures(BARE)}
    assert stats["all"] == figures(ONE, BARE, TWO)


def test_case_accents_and_spacing_change_nothing():
    plain = Article(
        "1", "fr", "Le café ferme.\nL'été finit : déjà.", summary="Le café finit : oui."
    )
    typed = dataclasses.replace(
        plain,
        article=unicodedata.normalize("NFD", "LE CAFÉ \xa0 ferme. \r\n L’été finit\xa0: déjà."),
    )
    assert figures(typed) == figures(plain)


@pytest.mark.parametrize(
    ("language", "body", "phrase", "present"),
    [
        ("en", "The party began.", "art", False),
        ("en", "Trump's COVID-19 plan.", "trump", True),
        ("en", "Trump's COVID-19 plan.", "Covid 19", True),
        ("en", "A plan!", "!", False),
        ("zh", "美国总统特朗普访问北京。", "特朗普", True),
        ("hi", "भारतीय टीम जीती।", "भारत", False),
    ],
)
def test_a_keyphrase_is_present_only_as_whole_words(language, body, phrase, present):
    found = figures(Article("1", language, body, keyphrases=(phrase,)))
    assert found["keyphrases/absent"] == (0 if present else 100)


def test_a_summary_cut_off_in_a_word_is_still_a_copy():
    assert figures(dataclasses.replace(ONE, summary="Rain shut the old bri..."))["summary/copied"]
    assert not figures(dataclasses.replace(ONE, summary="Rain shut the old bri"))["summary/copied"]


def test_odd_articles_give_finite_figures_and_empty_ones_are_no_duplicates():
    odd = [Article("1", "en", body, summary="...", keyphrases=("#",)) for body in ("", " ", "?")]
    found = figures(*odd)
    assert (found["article/empty"], found["duplicates"], found["repeated_ids"]) == (2, 0, 2)
    assert all(math.isfinite(value) for value in found.values() if not isinstance(value, dict))
    assert figures(odd[0])["article/empty"] == 1


def test_a_large_vocabulary_is_counted_exactly():
    bodies = [" ".join(f"w{n}" for n in range(at, at + 10_000)) for at in range(0, 40_000, 5000)]
    assert figures(*(Article(b, "en", b) for b in bodies))["article/vocabulary"] == 45_000


def made_words(seed, count=200):
    return [f"w{n}" for n in random.Random(seed).choices(range(5000), k=count)]


def test_copies_are_counted_once_where_they_come_later():
    def article(name, words):
        return Article(name, "en", " ".join(words))

    a, b, c = map(made_words, range(3))
    stats = describe(
        {
            "train": [article("a", a), article("b", b), article("A", map(str.upper, a))],
            "dev": [
                article("c", c),
                article("c+", [*c, "more"]),
                article("half", a[:100] + b[100:]),
            ],
            "test": [article("b2", b), article("+a", ["Jakarta", "-", *a])],
        }
    )
    names = [
        kind + "duplicates" + where for kind in ("", "near_") for where in ("", "_across_splits")
    ]
    assert {split: [row[name] for name in names] for split, row in stats["splits"].items()} == {
        "train": [1, 0, 0, 0],
        "dev": [0, 0, 1, 0],
        "test": [1, 1, 1, 1],
    }
    assert [tuple(example.values()) for example in stats["duplicate_examples"]] == [
        ("test", "b2", "train", "b", True),
        ("test", "+a", "train", "a", False),
        ("train", "A", "train", "a", True),
        ("dev", "c+", "dev", "c", False),
    ]


def test_near_duplicates_agree_with_exact_jaccard_under_shared_boilerplate():
    boilerplate, chance = made_words("footer", 150), random.Random(0)
    originals = [made_words(seed, 150) + boilerplate for seed in range(300)]
    rates = [chance.uniform(0, 0.1) for _ in originals]
    edited = [
        [word if chance.random() > rate else "x" + word for word in words]
        for words, rate in zip(originals, rates, strict=True)
    ]
    sketches = np.array([np.frombuffer(min_hashes(w), np.uint16) for w in originals + edited])
    first = first_similar(sketches, np.arange(600))
    runs = [set(zip(w, w[1:], w[2:], strict=False)) for w in originals + edited]
    exact = np.array(
        [len(runs[i] & runs[i + 300]) / len(runs[i] | runs[i + 300]) for i in range(300)]
    )
    found = first[300:] == np.arange(300)
    assert min((exact > 0.9).sum(), (exact < 0.7).sum()) > 40
    assert found[exact > 0.9].all() and not found[exact < 0.7].any()
    assert (first[:300] == np.arange(300)).all()


def test_in_each_language_a_copy_is_known_and_another_text_is_new(shared):
    articles = list(read_articles(shared / "corpora/udhr/udhr.jsonl"))
    for code in LANGUAGES:
        own = sorted((a for a in articles if a.language == code), key=lambda a: -len(a.article))
        line = max(own[0].article.splitlines(), key=len)
        original = dataclasses.replace(own[0], summary=line, title=own[1].article)
        found = figures(
            original,
            Article("2", code, own[0].article + " 2020"),
            Article("3", code, own[1].article),
        )
        assert (found["summary/copied"], found["summary/novel_4grams"]) == (100, 0), code
        assert found["title/novel_4grams"] > 80 and found["near_duplicates"] == 1, code
        assert found["article/words_mean"] > 100, code


def test_presence_is_what_score_calls_the_ceiling(shared):
    untitled = [dataclasses.replace(a, title=None) for a in read_articles(shared / "corpora/maked")]
    tagged = [article for article in untitled if article.keyphrases][::12]
    predictions = [Article(a.id, a.language, keyphrases=()) for a in tagged]
    ceiling = score_articles(predictions, tagged)["keyphrases/ceiling"]
    assert figures(*tagged)["keyphrases/in_article"] == pytest.approx(ceiling)


@pytest.mark.large
def test_inspec_has_its_published_number_of_keyphrases(shared):
    stats = corpus_stats(shared / "corpora/inspec/test.jsonl", language="en", workers=1)
    assert round(stats["all"]["keyphrases/phrases_mean"], 1) == 9.8


def test_a_stray_blank_is_a_token_only_in_pre_tokenised_text():
    def novel(body):
        return figures(Article("1", "id", body, summary="harga naik"))["summary/novel_2grams"]

    assert novel("Harga \xa0 naik lagi .") == 100
    assert novel("Harga \xa0 naik lagi.") == novel("Harga naik lagi .") == 0


@pytest.mark.large
def test_indosum_has_the_novel_ngrams_of_lipkeys_table_3(shared):
    stats = corpus_stats(shared / "corpora/indosum/dev.01.jsonl", workers=1)
    novel = [stats["all"][f"summary/novel_{n}grams"] for n in range(1, 5)]
    assert novel == pytest.approx([3.1, 10.8, 16.2, 20.3], abs=0.2)


def test_a_year_is_found_in_any_spelling_and_a_bad_date_is_only_counted():
    dates = ["2019", "Kamis, 07 Nov 2019 01:56 WIB", "२०१९-०३-०२", "2019年3月2日", "20190302"]
    dates += ["31/12/19", "12/31/19", "1559728801", "0001-01-01", "99/99/99", ""]
    found = figures(*(dataclasses.replace(BARE, date=date) for date in dates))
    assert (found["years"], found["undated"]) == ({"2019": 8}, 3)


@pytest.mark.parametrize(
    ("language", "body", "phrase", "kinds"),
    [
        ("en", "The WHO warned of floods.", "World Health Organization", {"acronym"}),
        ("en", "The Bank of England cut rates.", "BE", {"acronym"}),
        ("en", "She met the people who came.", "World Health Organization", {"other"}),
        ("id", "Sebuah motor menabrak pagar.", "pemotor", {"morphology"}),
        ("en", "The river flooded the town.", "river floods", {"morphology", "partial"}),
        ("id", "Virus Corona menyebar di kota.", "Virus Corona di Aceh", {"partial"}),
        ("id", "Hujan turun di kota.", "banjir di Aceh", {"other"}),
        ("en", "Rain shut the bridge.", "big storm", {"in_title"}),
    ],
)
def test_absent_keyphrases_are_sorted_into_lipkeys_kinds(language, body, phrase, kinds):
    article = Article("1", language, body, "A big storm", keyphrases=(phrase, body.split()[1]))
    figures = describe({"all": [article]})["all"]
    shares = {k.partition("absent_")[2]: x for k, x in figures.items() if "/absent_" in k}
    assert {kind: share for kind, share in shares.items() if share} == dict.fromkeys(kinds, 100)


@pytest.mark.parametrize(
    ("text", "written", "read"),
    [
        ("He said “no.", "utf-8", "cp1252"),
        ("Voilà le pont", "utf-8", "latin-1"),
        ("Мост закрыт", "utf-8", "cp1251"),
        ("Мост закрыт", "cp1251", "latin-1"),
        ("Un café noir", "cp1252", "utf-8"),
        ("他说：“老桥封闭。”", "utf-8", "gbk"),
    ],
)
def test_the_audit_shows_wrongly_decoded_text_and_passes_the_right_one(text, written, read):
    garbled = text.encode(written).decode(read, "replace" if read == "utf-8" else "ignore")
    right = Article("1", "en", f"{text} «\xa0NÃO\xa0» São Paulo (\xa0–48%), naïveté")
    stats = describe({"one": [right, Article("2", "en", "Fine.", keyphrases=(garbled,))]})
    assert stats["all"]["mojibake"] == 1
    [(split, article_id, passage)] = corpus_tables(stats)["Audit"][-1].rows
    assert (split, article_id) == ("one", "2") and garbled[:4] in passage
