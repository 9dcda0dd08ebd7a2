from dataclasses import replace

import pytest

from ringkas.corpus import Article, convert_corpus, open_corpus, read_articles, write_articles
from ringkas.corpus.leaks import leaked_fields, warn_of_openings, without_openings, without_tag_list
from ringkas.corpus.stats import describe
from ringkas.jobs.corpus_description import corpus_stats
from tests.commands import ringkas

BODY = "Rain shut the old bridge on Monday.\nBuses took the ring road."
TITLE, SUMMARY = "Storm cuts off the town", "The only crossing is closed."
CLEAN = Article("1", "en", BODY, TITLE, SUMMARY, ("old bridge", "Rain", "ring road"))


@pytest.mark.parametrize(
    "ending",
    [
        "\n \n  old bridge\nrain\nring road\n",
        "\nrain\nold bridge",
        " old bridge rain ring road",
        " Keywords: rain; old bridge; ring road.",
        "\nTopik terkait: weather, Rain, Old Bridge",
        "\n#OldBridge #Rain",
        "\nTags: rain",
        "\nFiled under weather, rain, old bridge",
        "\nRain | weather | ring road\nShare this",
    ],
)
def test_a_closing_tag_list_is_found_and_removed(ending):
    leaky = replace(CLEAN, article=BODY + ending)
    assert leaked_fields(leaky) == ["keyphrases"]
    assert without_tag_list(leaky) == CLEAN


def test_a_tag_list_needs_no_spaces():
    article = Article("1", "zh", "大桥关闭。关键词：大桥；暴雨", keyphrases=("暴雨", "大桥"))
    assert without_tag_list(article).article == "大桥关闭。"


@pytest.mark.parametrize(
    ("opening", "fields"),
    [
        (f"{TITLE}\n\n", ["title"]),
        (f"{TITLE.upper()}. ", ["title"]),
        (f"{TITLE} ", ["title"]),
        (f"{SUMMARY} ", ["summary"]),
        (f"{TITLE}\n{SUMMARY}\n", ["summary", "title"]),
    ],
)
@pytest.mark.parametrize("before", ["", "Liputan6.com, Jakarta - ", "Published on 31 January\n"])
def test_an_opening_title_or_summary_is_found_and_removed(before, opening, fields):
    leaky = replace(CLEAN, article=before + opening + BODY)
    assert leaked_fields(leaky) == fields
    assert without_openings(leaky) == replace(CLEAN, article=before + BODY)


@pytest.mark.parametrize("summary", [BODY, "Rain shut the old bri...", "Rain shut the old […]"])
def test_a_teaser_is_dropped_and_the_body_kept(summary):
    assert without_openings(replace(CLEAN, summary=summary)) == replace(CLEAN, summary=None)


@pytest.mark.parametrize(
    "change",
    [
        {"article": BODY + " It hit the old bridge, ring road, rain gauges and more."},
        {"article": BODY + "\nRain"},
        {"article": BODY + f"\n{SUMMARY}"},
        {"article": BODY + " Topics at the meeting were rain and the ring road."},
        {"title": "Rain"},
        {"title": "Rain shut the old bridge"},
        {"article": "", "title": "", "summary": "…", "keyphrases": ("?",)},
    ],
)
def test_prose_that_uses_the_same_words_is_no_leak(change):
    assert leaked_fields(replace(CLEAN, **change)) == []


def test_a_lead_that_is_the_summary_draws_a_warning_if_summaries_are_learned(caplog):
    leaky = replace(CLEAN, article=f"{SUMMARY} {BODY}")
    warn_of_openings([leaky, *[CLEAN] * 99])
    warn_of_openings([])
    warn_of_openings([leaky, CLEAN], ["title"])
    assert not caplog.text
    warn_of_openings([leaky, CLEAN], ["summary"])
    [warning] = caplog.messages
    assert "1 of 2 bodies" in warning and "--remove-openings" in warning


def test_a_corpus_is_read_without_tag_lists_and_headlines_and_its_files_stay(tmp_path, caplog):
    lead = replace(CLEAN, article=f"{TITLE}. {BODY}")
    tagged = replace(CLEAN, article=f"{BODY}\nrain, old bridge")
    written = [lead, tagged, replace(tagged, article=f"{TITLE}\n{tagged.article}")]
    write_articles(written, tmp_path / "test.jsonl")
    corpus, verbatim = open_corpus(tmp_path), open_corpus(tmp_path, keep_leaks=True)
    assert list(corpus.read("test")) == [lead, CLEAN, CLEAN]
    assert caplog.messages == [
        "Bodies that end with their own tag list, which is left out: 2 in test.",
        "Bodies under a copy of their own title, which is left out: 1 in test.",
    ]
    assert list(verbatim.read("test")) == list(corpus.read_verbatim("test")) == written
    assert verbatim.fingerprint() != corpus.fingerprint()


def test_stats_count_what_convert_removes(tmp_path):
    leaky = replace(CLEAN, article=f"{TITLE}\n{BODY}\nrain, old bridge")
    figures = describe({"train": [leaky, CLEAN]})["all"]
    assert [figures[f"{field}/leaked"] for field in ("keyphrases", "title", "summary")] == [1, 1, 0]
    paths = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    write_articles([leaky, CLEAN], paths[0])
    counts = convert_corpus(*paths, remove_tag_lists=True, remove_openings=True)
    assert counts.cleaned == {"tag lists": 1, "openings": 1}
    assert list(read_articles(paths[1])) == [CLEAN] * 2


def test_detiks_tag_lists_are_all_found_and_none_in_the_mended_corpus(shared):
    def count(path):
        articles = read_articles(shared / "corpora" / path, language="id")
        return sum(without_tag_list(article) != article for article in articles)

    assert (count("exports/detik.csv"), count("id_news")) == (30, 0)


def test_scores_and_the_audit_see_through_a_tag_list(tmp_path):
    leaky = replace(CLEAN, article=f"{BODY}\nrain, storms", keyphrases=("rain", "storms"))
    write_articles([leaky], path := tmp_path / "test.jsonl")
    command = "score", path, "--references", path, "--json"
    assert '"keyphrases/ceiling": 50.0' in ringkas(*command)
    assert '"keyphrases/ceiling": 100.0' in ringkas(*command, "--keep-leaks")
    assert corpus_stats(tmp_path, workers=1)["all"]["keyphrases/leaked"] == 1
