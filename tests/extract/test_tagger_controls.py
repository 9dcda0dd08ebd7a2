"""The tagger's scores, the editors' lists, archives in order of time, and updates."""

import datetime
import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ringkas.corpus import Article, read_merges, to_record
from ringkas.errors import UserError
from ringkas.extract import extract
from ringkas.extract.tagger import TagRules, fitting
from ringkas.extract.tagger.calibration import HeldOut, fit_calibration
from ringkas.extract.tagger.fitting import fit_tagger
from ringkas.extract.tagger.storage import load_tagger, save_tagger
from ringkas.extract.tagger.updating import update_tagger
from tests.commands import refusal, ringkas
from tests.made import SAMPLE, read_lines, sample_articles, write_lines

HERE = Path(__file__).parent
BUSES = sample_articles("test")[0]


def tags(tagger, article=BUSES, **lists):
    return list(tagger.predict(article, rules=TagRules(**lists)).keyphrases)


def test_calibration_recovers_true_chances_and_a_threshold_near_half_the_best_f1():
    scores = (rng := np.random.default_rng(0)).normal(0, 3, (2000, 10))
    truth = 1 / (1 + np.exp(-(0.5 * scores - 1)))
    chosen = rng.random(scores.shape) < truth
    fitted = fit_calibration(
        [HeldOut(a, b, max(b.sum(), 1)) for a, b in zip(scores, chosen, strict=True)]
    )
    assert np.abs(fitted.probabilities(scores) - truth).max() < 0.02
    assert 0.25 < fitted.threshold < 0.4


def test_scores_fall_new_tags_are_marked_and_a_threshold_cuts(tagger):
    found = tagger.predict(BUSES, scores=True)
    assert list(found.keyphrases) == tagger(BUSES, 10)
    assert list(found.keyphrase_scores) == sorted(found.keyphrase_scores, reverse=True)
    known = {tag.lower() for each in sample_articles("train") for tag in each.keyphrases}
    assert found.new_keyphrases == tuple(x for x in found.keyphrases if x.lower() not in known)
    assert (
        tagger.predict(BUSES, threshold=found.keyphrase_scores[2]).keyphrases
        == found.keyphrases[:3]
    )
    best = tagger.calibration.threshold
    assert tagger.predict(BUSES, threshold="auto") == tagger.predict(BUSES, threshold=best)


@pytest.mark.parametrize("text", ["asdf", "asdf qwer zxcv " * 40, "Lorem ipsum dolor sit amet."])
def test_nonsense_gets_no_confident_tag(tagger, text):
    found = tagger.predict(Article("1", "en", text), scores=True)
    assert max(found.keyphrase_scores, default=0) < 0.05


def test_a_list_allows_only_its_tags_and_finds_unused_ones_that_the_text_names(tagger):
    listed = ["Public Transport", "Highfield Estate", "school bag", "Zorbia"]
    found = tagger.predict(BUSES, scores=True, rules=TagRules(listed))
    assert set(found.keyphrases) == set(listed[:3]) and set(found.new_keyphrases) == set(
        listed[1:3]
    )


def test_blocked_tags_make_room_and_merged_ones_come_once(tagger):
    first, second, *others = tags(tagger)
    assert tags(tagger, block=[first.upper()])[:9] == [second, *others]
    assert tags(tagger, merge={first: "Both", second: "Both"})[:9] == ["Both", *others]
    assert tags(tagger, merge={first: "Both", second: "Both"}, block=["both"])[:8] == others
    assert tags(tagger, tags=["The Estate"], merge={"Highfield": "The Estate"}) == ["The Estate"]
    with pytest.raises(UserError, match="both a wanted spelling"):
        TagRules(merge={"a": "b", "b": "c"})
    with pytest.raises(UserError, match="into both"):
        TagRules(merge={"a": "b", "A": "c"})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "Jokowi = Joko Widodo = Pak Joko\n\nAS = USA\n"),
        (
            "a.csv",
            "\ufeffSpellings\r\nTag;Variants\r\nJokowi;Joko Widodo;Pak Joko\r\nAS;USA;\r\n;;",
        ),
        ("a.csv", 'From,To\n"Joko Widodo",Jokowi\nPak Joko, Jokowi\nUSA,AS\n'),
        ("a.csv", 'n,tag,alias 1,alias 2\n9,Jokowi,"Joko\nWidodo",Pak\xa0Joko\n4,AS,USA,\n'),
        ("a.tsv", "Jokowi\tJoko Widodo\nJokowi\tPak Joko\nAS\tUSA"),
        ("a.txt", "Jokowi = Joko Widodo; Pak Joko\nAS, USA\n"),
        ("a.txt", "# Ours, May 2024\nJokowi\tJoko Widodo\nJokowi | Pak Joko\nAS＝USA"),
        ("a.csv", "tag,aliases\nJokowi,Joko Widodo|Pak Joko\nAS;USA\n"),
        ("a.csv", "Ours, May 2024\nfrom,to\nJoko Widodo,Jokowi\nPak Joko,Jokowi\nUSA,AS\n"),
        ("a.json", '{"Joko Widodo": "Jokowi", "Pak Joko": "Jokowi", "USA": "AS"}'),
    ],
)
def test_a_file_of_spellings_is_read_as_people_save_it(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_merges(tmp_path / name) == {
        "Joko Widodo": "Jokowi",
        "Pak Joko": "Jokowi",
        "USA": "AS",
    }


@pytest.mark.parametrize("text", ["Jokowi\nAS\n", "from,to\n", "a = b\nc = b\n", "a,b\n,c,d\n"])
def test_an_unclear_file_of_spellings_is_refused(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(UserError, match="no list of spellings"):
        read_merges(tmp_path / "a.txt")


@pytest.mark.parametrize("line", ["travel = transport, buses", "buses => travel", "bus -> travel"])
def test_a_line_of_spellings_that_can_be_read_in_two_ways_is_named(tmp_path, line):
    (tmp_path / "a.txt").write_text(f"climate = weather\n{line}\n")
    with pytest.raises(UserError, match=line):
        read_merges(tmp_path / "a.txt")


def test_a_spelling_may_hold_a_comma_and_a_line_that_merges_nothing_is_named(tmp_path, caplog):
    text = 'Washington, D.C. = DC\nLee = "Lee, Ann"\nAT&amp;T = 1,000 phones\nrain: showers\n'
    (tmp_path / "a.txt").write_text(text)
    assert read_merges(tmp_path / "a.txt") == {
        "DC": "Washington, D.C.",
        "Lee, Ann": "Lee",
        "1,000 phones": "AT&T",
    }
    assert "'rain: showers'" in caplog.text


def test_a_new_russian_name_comes_in_its_base_form():
    fitted = fit_tagger([Article("1", "ru", "Суд начался.", keyphrases=("суд",))])
    found = fitted(Article("2", "ru", "Суд ждёт Сергея Петрова. С Сергеем Петровым спорят."), 10)
    assert [tag for tag in found if "Серге" in tag and "Петров" in tag][:1] == ["Сергей Петров"]


def story(number, rng):
    """Each 45 articles have a tag of their own."""
    topic = rng.choice(["river flood water", "goal match coach", "price bank tax"])
    tag = topic.split()[1]
    date = datetime.date(2020, 1, 1) + datetime.timedelta(number)
    body = f"The {topic} again. Item {number}."
    return Article(
        f"n{rng.random()}",
        "en",
        body,
        keyphrases=(tag, f"week {number // 45}"),
        date=f"{date:%d/%m/%Y}",
    )


def test_on_an_archive_that_changes_over_time_recent_usage_wins(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(fitting, "FEWEST_ARTICLES", 100)
    monkeypatch.setattr(fitting, "_PERIOD", 10)
    monkeypatch.setattr(fitting, "_MOST_PERIODS", 16)
    rng = random.Random(0)
    archive = [story(number, rng) for number in range(200)]
    fitted = fit_tagger(rng.sample(archive, 200))
    assert "by the articles' dates" in caplog.text
    save_tagger(fitted, tmp_path)
    article = Article("1", "en", "The goal match coach again.")
    assert load_tagger(tmp_path).predict(article, scores=True) == fitted.predict(
        article, scores=True
    )
    weeks = [tag for tag in fitted(article, 30) if tag.startswith("week")]
    assert weeks[0] == "week 4"
    monkeypatch.setattr(fitting, "_RANKER_ARTICLES", 10)  # Only the index matters from here on.
    extract([], "tagger", fit=archive, time_order=False, save=tmp_path)
    assert not load_tagger(tmp_path).by_language["en"].in_time_order
    assert update_tagger(fitted, [story(200, rng)]).by_language["en"].regression.stop == 201


def test_an_update_counts_as_a_whole_fit_does_and_adds_nothing_twice(tagger):
    articles = sample_articles("train")
    updated = update_tagger(fit_tagger(articles[:30]), articles[20:])
    for code, whole in tagger.by_language.items():
        own = update_tagger(updated, articles).by_language[code]
        np.testing.assert_equal(vars(own.frequencies), vars(whole.frequencies))
        uses = [dict(zip(x.tags.numbers, x.uses, strict=True)) for x in (own, whole)]
        assert uses[0] == uses[1]
        assert (own.vectors[:9].sign() > whole.vectors[:9].sign()).nnz == 0


def test_the_command_updates_a_tagger_of_format_version_1_which_has_no_scores(tmp_path):
    folder = shutil.copytree(HERE / "tagger_v1", tmp_path / "tagger")
    command = "extract", "--method=tagger", f"--model={folder}", "--top=100"
    week = write_lines(tmp_path / "week.jsonl", [to_record(replace(BUSES, keyphrases=("Zorbia",)))])
    ringkas(*command, "--update", week, "--save", tmp_path / "other")
    assert "Zorbia" not in ringkas(*command, week)
    ringkas(*command, "--update", week)
    assert "Zorbia" in ringkas(*command, week)
    assert (folder / "tagger.npz").read_bytes() == (tmp_path / "other/tagger.npz").read_bytes()
    assert "must be fitted again" in refusal(*command, week, "--scores")


def test_a_tagger_of_format_version_2_still_gives_its_scores():
    """Never write these files again: see the README beside them."""
    assert json.loads((HERE / "tagger_v2/tagger.json").read_text())["format_version"] == 2
    now = extract(sample_articles("dev"), "tagger", model=HERE / "tagger_v2", scores=True)
    pairs = zip(read_lines(HERE / "tagger_v2/predictions.jsonl"), now, strict=True)
    for old, new in pairs:
        assert new.keyphrases[0] == old["keyphrases"][0]
        assert new.keyphrase_scores[0] == pytest.approx(old["keyphrase_scores"][0], abs=0.05)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--method=yake", "--scores"], "yake cannot use --scores"),
        (["--method=tagger", f"--fit={SAMPLE}", "--threshold=80"], "from 0 to 1"),
        (["--method=tagger", f"--update={SAMPLE}"], "Name its folder with --model"),
        (["--method=tagger", f"--fit={SAMPLE}", "--threshold=best"], "unless auto"),
    ],
)
def test_a_wrong_flag_is_refused(flags, said):
    assert said in refusal("extract", SAMPLE / "test.jsonl", *flags)
