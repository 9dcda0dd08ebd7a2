"""Corrected tags, and updates that overlap."""

import errno
import fcntl
import io
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ringkas import files
from ringkas.corpus import Article
from ringkas.errors import UserError
from ringkas.extract import extract
from ringkas.extract.tagger import storage
from ringkas.extract.tagger.storage import load_tagger, save_tagger
from ringkas.extract.tagger.updating import update_tagger
from tests.made import sample_articles

HERE = Path(__file__).parent
FIRST = sample_articles("train")[0]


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


def test_an_article_that_was_learnt_with_its_tag_list_is_known(folder, caplog):
    leaky = replace(about("comets"), article="Look up.\nTags: comets")
    extract([], "tagger", model=folder, update=[leaky], keep_leaks=True)
    learnt = tags_by_row(load_tagger(folder))
    update(folder, [replace(leaky, id="2")])
    assert tags_by_row(load_tagger(folder)) == learnt
    assert "tag list, which is left out: 1 in the training" in caplog.text


def test_fingerprints_of_only_the_last_articles_stay_with_those(tmp_path):
    """A tagger of format 1 that was updated as format 2 holds no others."""
    added = update_tagger(load_tagger(HERE / "tagger_v1"), [about("comets")])
    arrays = dict(np.load(HERE / "tagger_v1/tagger.npz"))
    last = added.by_language[FIRST.language].identities["fingerprints"][-1:]
    np.savez(buffer := io.BytesIO(), **arrays, **{f"{FIRST.language}.fingerprints": last})
    storage._write(buffer.getvalue(), tmp_path)
    *older, newest = load_tagger(tmp_path).by_language[FIRST.language].identities["fingerprints"]
    assert older and not any(older) and newest == last[0] != 0


@pytest.mark.parametrize("is_read_only", [False, True])
def test_a_tagger_opens_while_only_its_manifest_is_replaced(folder, monkeypatch, is_read_only):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    with monkeypatch.context() as killed:
        killed.setattr(files, "_move_files", lambda *_: None)
        update(folder, [about("comets")])
    [committed] = folder.glob(".*.whole")
    (committed / "tagger.json").replace(folder / "tagger.json")
    if is_read_only:
        monkeypatch.setattr(os, "replace", refuse)
    assert tags_by_row(load_tagger(folder))[-1] == {"comets"}


def test_an_update_waits_for_another_and_both_are_kept(folder, monkeypatch):
    is_waiting, later = threading.Event(), []
    monkeypatch.setattr(storage._logger, "info", lambda *_: is_waiting.set())

    def overlapped():
        later.append(pool.submit(update, folder, [about("ovens")]))
        assert is_waiting.wait(60)
        yield about("comets")

    with ThreadPoolExecutor(1) as pool:
        update(folder, overlapped())
        later[0].result()
    assert tags_by_row(load_tagger(folder))[-2:] == [{"comets"}, {"ovens"}]
    assert set(os.listdir(folder)) == {".lock", *os.listdir(HERE / "tagger_v2")}


def test_without_locks_the_overtaken_update_is_refused(folder, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)

    def overlapped():
        update(folder, [about("ovens")])
        yield about("comets")

    with pytest.raises(UserError, match="Run it again"):
        update(folder, overlapped())
    assert tags_by_row(load_tagger(folder))[-1] == {"ovens"}
