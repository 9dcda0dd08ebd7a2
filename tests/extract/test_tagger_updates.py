"""Corrected tags, and updates that overlap."""

import contextlib
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from ringkas.corpus import Article
from ringkas.errors import UserError
from ringkas.extract import extract
from ringkas.extract.tagger import load_tagger, locking, save_tagger, storage, update_tagger
from tests.made import sample_articles

HERE = Path(__file__).parent
FIRST = sample_articles("train")[0]


@pytest.fixture(scope="module")
def tagger(extractors):
    return extractors["tagger"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(HERE / "tagger_v2", tmp_path / "tagger")


def tags_by_row(tagger):
    training = tagger.by_language[FIRST.language]
    return [{training.tags.spellings[n] for n in row} for row in training.tagged.tolil().rows]


def update(folder, articles):
    extract([], "tagger", model=folder, update=articles)


def about(tag):
    return Article(tag, FIRST.language, f"All about {tag}.", keyphrases=(tag,))


@pytest.mark.parametrize(
    "change",
    [
        {"id": "another"},
        {"language": "nl"},
        {"title": "A better title", "article": f"{FIRST.article} It was corrected."},
        {"article": f"{FIRST.article}\nTags: {', '.join(FIRST.keyphrases)}"},
    ],
)
def test_corrected_tags_replace_the_old(tagger, tmp_path, change):
    save_tagger(tagger, tmp_path)
    update(tmp_path, [replace(FIRST, keyphrases=("Zorbia",), **change)])
    updated, expected = load_tagger(tmp_path), [{"Zorbia"}, *tags_by_row(tagger)[1:]]
    assert tags_by_row(updated) == expected
    assert set(updated.by_language[FIRST.language].tags.spellings) == set().union(*expected)
    assert "Zorbia" in updated(FIRST, 10)


def test_a_stored_tagger_takes_corrections_and_the_last_version_wins(folder):
    before = tags_by_row(load_tagger(folder))
    update(folder, [replace(FIRST, keyphrases=(tag,)) for tag in ("wrong", "zorbia")])
    update(folder, [replace(FIRST, keyphrases=("Zorbia",))])
    assert tags_by_row(load_tagger(folder)) == [{"Zorbia"}, *before[1:]]


def test_a_tagger_of_version_1_corrects_what_an_update_added():
    stored = load_tagger(HERE / "tagger_v1")
    updated = update_tagger(stored, [about("comets")])
    corrected = update_tagger(updated, [replace(about("comets"), keyphrases=("space",))])
    assert tags_by_row(corrected) == [*tags_by_row(stored), {"space"}]


def test_another_text_under_a_known_id_is_another_article(tagger):
    updated = update_tagger(tagger, [replace(about("comets"), id=FIRST.id)])
    assert tags_by_row(updated) == [*tags_by_row(tagger), {"comets"}]


def test_an_article_that_was_learnt_with_its_tag_list_is_known(tagger, caplog):
    leaky = replace(about("comets"), article="Look up.\nTags: comets")
    learnt = update_tagger(tagger, [leaky], prepare=iter)
    assert tags_by_row(update_tagger(learnt, [replace(leaky, id="2")])) == tags_by_row(learnt)
    assert "tag list, which is left out: 1." in caplog.text


def test_an_update_waits_for_another_and_both_are_kept(folder, monkeypatch):
    is_waiting, later = threading.Event(), []
    monkeypatch.setattr(locking._logger, "info", lambda *_: is_waiting.set())

    def overlapped():
        later.append(pool.submit(update, folder, [about("ovens")]))
        assert is_waiting.wait(60)
        yield about("comets")

    with ThreadPoolExecutor(1) as pool:
        update(folder, overlapped())
        later[0].result()
    assert tags_by_row(load_tagger(folder))[-2:] == [{"comets"}, {"ovens"}]
    assert sorted(os.listdir(folder)) == sorted(os.listdir(HERE / "tagger_v2"))


def test_without_locks_the_overtaken_update_is_refused(folder, monkeypatch):
    monkeypatch.setattr(storage, "locked", contextlib.nullcontext)

    def overlapped():
        update(folder, [about("ovens")])
        yield about("comets")

    with pytest.raises(UserError, match="Run it again"):
        update(folder, overlapped())
    assert tags_by_row(load_tagger(folder))[-1] == {"ovens"}
