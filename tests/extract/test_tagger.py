import json
import pickle
import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ringkas.corpus import Article
from ringkas.errors import UserError
from ringkas.extract import extract
from ringkas.extract.tagger.fitting import fit_tagger
from ringkas.extract.tagger.storage import load_tagger, save_tagger
from ringkas.extract.tagger.updating import update_tagger
from tests.made import read_lines, sample_articles

STORED = Path(__file__).parent / "tagger_v1"
# A desk's tag is never in its articles, which use these words.
DESKS = {
    "weather": ["rain", "storm", "wind", "cloud", "frost", "thunder"],
    "sport": ["goal", "match", "coach", "striker", "league", "referee"],
    "economy": ["price", "bank", "tax", "wage", "market", "debt"],
}


def report(desk, rng):
    """An article that editors tag with its desk and with a town that no other article names."""
    town = "".join(rng.choice("bdgkmnt") + rng.choice("aiou") for _ in range(4)).capitalize()
    body = " ".join("The {} and the {}.".format(*rng.sample(DESKS[desk], 2)) for _ in range(4))
    return Article(town, "en", f"It was in {town}. {body}", keyphrases=(desk, town))


@pytest.fixture(scope="module")
def newsroom():
    rng = random.Random(0)
    return fit_tagger(report(desk, rng) for desk in list(DESKS) * 30)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED, tmp_path / "tagger")


@pytest.mark.parametrize("desk", DESKS)
def test_an_absent_known_tag_and_a_new_phrase_come_first(newsroom, desk):
    article = report(desk, random.Random(desk))
    assert article.id not in newsroom.by_language["en"].tags.spellings
    assert set(newsroom(article, 2)) == {desk, article.id}


def test_a_known_tag_is_spelt_as_the_editors_spell_it():
    training = [Article("1", "en", "The river rose.", keyphrases=("Flood Defences",))]
    tags = fit_tagger(training)(Article("2", "en", "The flood defences held the river."), 10)
    assert [tag for tag in tags if tag.lower() == "flood defences"] == ["Flood Defences"]


def test_each_language_gets_its_own_tags(extractors):
    training = sample_articles("train")
    for article in sample_articles("test"):
        own = {
            tag for one in training if one.language == article.language for tag in one.keyphrases
        }
        text = f"{article.title} {article.article}"
        assert all(tag in own or tag in text for tag in extractors["tagger"](article, 10))


@pytest.mark.parametrize("method", ["tagger", "frequent", "tfidf"])
def test_one_article_with_another_language_code_changes_nothing_for_the_rest(method):
    rng = random.Random(0)
    training = [replace(report(desk, rng), keyphrases=(desk,)) for desk in list(DESKS) * 7]
    stray = Article("x", "nl", "The comet in the cloud.", keyphrases=tuple("abcdef"))
    articles = [replace(report("weather", rng), language=code) for code in ("nl", "de")]
    before, after = (
        [each.keyphrases for each in extract(articles, method, fit=some, top=3)]
        for some in (training, [stray, *training])
    )
    assert list(map(set, after)) == list(map(set, before))


def test_a_small_language_keeps_the_articles_that_are_really_in_it(newsroom):
    flood = Article("1", "id", "Air sungai merendam rumah warga.", keyphrases=("banjir",))
    updated = update_tagger(newsroom, [flood])
    assert "banjir" in updated(Article("2", "id", "Rumah warga di tepi sungai terendam."), 10)


@pytest.mark.parametrize(
    ("text", "tag"), [("", "rain"), ("the of", "rain"), ("Rain.", "!!!"), ("Rain.", "a b " * 50)]
)
def test_one_odd_article_is_enough_to_fit_save_and_load(tmp_path, text, tag):
    save_tagger(fit_tagger([Article("1", "en", text, keyphrases=(tag,))]), tmp_path)
    assert "dam" in load_tagger(tmp_path)(Article("2", "en", "The dam."), 10)


def test_fitting_twice_saves_the_same_bytes(tmp_path, extractors):
    save_tagger(extractors["tagger"], tmp_path / "one")
    save_tagger(fit_tagger(sample_articles("train")), tmp_path / "two")
    one, two = ((tmp_path / name / "tagger.npz").read_bytes() for name in ("one", "two"))
    assert one == two


def test_a_loaded_tagger_gives_the_same_tags_without_pickle(folder, extractors, monkeypatch):
    for name in ("dump", "dumps", "load", "loads", "Pickler", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    save_tagger(extractors["tagger"], folder)  # Over an earlier one.
    loaded = load_tagger(folder)
    with np.load(folder / "tagger.npz", allow_pickle=False) as arrays:
        assert all(arrays[name].dtype.kind in "iuf" for name in arrays)
    monkeypatch.undo()
    for article in sample_articles("test"):
        assert loaded(article, 30) == extractors["tagger"](article, 30)


def test_a_tagger_of_format_version_1_still_opens_and_tags_as_it_did():
    """Never write these files again: see the README beside them."""
    assert json.loads((STORED / "tagger.json").read_text())["format_version"] == 1
    then = [set(line["keyphrases"]) for line in read_lines(STORED / "predictions.jsonl")]
    now = [set(one.keyphrases) for one in extract(sample_articles("dev"), "tagger", model=STORED)]
    # Not all: a mended stop word or a newer ICU may move a phrase.
    kept = sum(len(old & new) for old, new in zip(then, now, strict=True))
    assert kept >= 0.9 * sum(map(len, then))


def test_a_future_format_version_asks_for_an_upgrade(folder):
    (folder / "tagger.json").write_text('{"format_version": 999}')
    with pytest.raises(UserError, match=r"version 999.*Upgrade ringkas"):
        load_tagger(folder)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("tagger.npz", None),
        ("tagger.npz", lambda data: data[:-100]),
        ("tagger.npz", lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:]),
        ("tagger.json", lambda data: data[:10]),
        ("tagger.json", lambda _: b"\xff"),
        ("tagger.json", lambda _: b"[]"),
        ("tagger.json", lambda _: b'{"format_version": 1}'),
        ("tagger.json", lambda _: b'{"format_version": "1"}'),
    ],
)
def test_a_damaged_folder_is_refused(folder, name, damage):
    if damage:
        (folder / name).write_bytes(damage((folder / name).read_bytes()))
    else:
        (folder / name).unlink()
    with pytest.raises(UserError, match=r"is damaged.*fit and save it again"):
        load_tagger(folder)


def test_without_titles_the_training_titles_are_not_read_either(tmp_path):
    training, articles = sample_articles("dev"), sample_articles("test")
    bare = [[replace(article, title=None) for article in some] for some in (training, articles)]
    found = list(extract(articles, "tagger", fit=training, use_title=False, save=tmp_path))
    assert found == list(extract(bare[1], "tagger", fit=bare[0]))
    assert found == list(extract(articles, "tagger", model=tmp_path))


def test_tag_lists_are_left_out_of_training_and_of_the_input(caplog):
    clean = sample_articles("dev")
    leaky = [replace(x, article=f"{x.article}\nTags: {', '.join(x.keyphrases)}") for x in clean]
    merge = {tag: f"{tag} news" for article in clean for tag in article.keyphrases}

    def tagged(articles, **options):
        return list(extract(articles, "tagger", fit=articles, scores=True, merge=merge, **options))

    assert tagged(leaky) == tagged(clean) != tagged(leaky, keep_leaks=True)
    assert "6 in the training articles" in caplog.text and "6 in the input" in caplog.text
