"""`predict --tags` and `--keyphrases-from`."""

import dataclasses
import shutil

import pytest

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.corpus import Article, read_articles, read_tags
from ringkas.corpus.tag_file import MOST_TAGS
from ringkas.decoding.engine import Engine
from ringkas.devices.hardware import Hardware
from ringkas.errors import UserError
from ringkas.eval import Predictor
from ringkas.eval.tags import TagList
from ringkas.extract import extract
from ringkas.vocabulary.base import ByteVocabulary
from tests.commands import predict, refusal
from tests.made import SAMPLE, SHORT

TAGGER = SAMPLE.parents[1] / "tests/extract/tagger_v1"


@pytest.fixture(scope="module")
def reader(learned, tmp_path_factory):
    """A run that says that it was given keyphrases. What matters is what it is fed."""
    run = RunFolder(shutil.copytree(learned[0], tmp_path_factory.mktemp("reader") / "run"))
    fields = {"summary": [["keyphrases"]]}
    run.write(run.record, dataclasses.replace(run.spec, fields=fields))
    return run.path


@pytest.fixture
def fed(monkeypatch):
    sources, call = [], Engine.submit

    def spy(self, requests):
        sources.extend(ByteVocabulary().decode(each.source) for each in requests)
        return call(self, requests)

    monkeypatch.setattr(Engine, "submit", spy)
    return sources


@pytest.mark.parametrize("engine", ["run", "export"])
def test_only_listed_tags_are_written_and_other_fields_stay_free(learned, int8, tmp_path, engine):
    listed = ["rain", "road", "rainfall", "pasar", "Harga", "<sep>", "musical"]
    (tmp_path / "tags.txt").write_text("\n".join(listed))
    model, dtype = (learned[0], "float32") if engine == "run" else (int8, "auto")
    flags = "--tags", tmp_path / "tags.txt", f"--dtype={dtype}"
    written = predict(model, learned[1] / "test.jsonl", *flags)
    assert [each["title"] for each in written] == [each["title"] for each in SHORT]
    assert written[0]["keyphrases"] == ["rain", "road"]
    for each in written:
        assert each["keyphrases"]
        assert set(each["keyphrases"]) <= set(listed)


def test_a_tag_that_is_cut_short_is_dropped_and_one_that_cannot_fit_is_reported(caplog):
    vocabulary = ByteVocabulary()
    tags = TagList(["Rain", "rain", "rainfall", "x" * 30], vocabulary, 24)
    assert "cannot write 1 of the 4 tags" in caplog.text
    upper, lower, separator = *map(vocabulary.encode, ("Rain", "rain")), vocabulary.size - 1
    assert tags.decode([*upper, separator, *lower, vocabulary.end_id]) == ("Rain",)
    assert tags.decode(lower) == ()


def test_generated_keyphrases_replace_the_articles_own_in_the_source(learned, reader, fed):
    articles = [Article(a["id"], a["language"], a["article"], keyphrases=("own",)) for a in SHORT]
    predictor = Predictor(reader, keyphrases_from=learned[0], hardware=Hardware("float32"))
    written = list(predictor.predict(articles))
    assert [list(each.keyphrases) for each in written] == [each["keyphrases"] for each in SHORT]
    assert fed[4] == "[KEYPHRASES] rain <sep> road [ARTICLE] Rain shut the old bridge."
    assert all(each.summary for each in written)
    assert next(predictor.predict(articles, ["summary"])).keyphrases is None


def test_a_taggers_keyphrases_are_read_and_can_be_held_to_a_list(reader, fed):
    articles = list(read_articles(SAMPLE / "test.jsonl"))[:4]
    ranked = [each.keyphrases for each in extract(articles, "tagger", model=TAGGER)]
    options = {"keyphrases_from": TAGGER, "hardware": Hardware("float32")}
    written = list(Predictor(reader, **options).predict(articles))
    assert [each.keyphrases for each in written] == [each[:5] for each in ranked]
    assert fed[0].startswith(f"[KEYPHRASES] {ranked[0][0]}")
    listed = [ranked[0][7].upper(), "no such tag"]
    (first,) = Predictor(reader, tags=listed, **options).predict(articles[:1], ["keyphrases"])
    assert first.keyphrases == (listed[0],)


def test_flags_that_could_have_no_effect_are_refused(learned, reader, tmp_path):
    run, file = learned[0], learned[1] / "test.jsonl"
    (tags := tmp_path / "tags.txt").write_text("rain")
    for arguments, message in [
        ((run, file, "--keyphrases-from", run), "reads no keyphrases"),
        ((reader, file, "--keyphrases-from", reader), "writes summary and no keyphrases"),
        ((reader, file, "--keyphrases-from", tmp_path), "is neither"),
        ((reader, file, "--tags", tags), "add --keyphrases-from"),
        ((run, file, "--tags", tags, "--fields=title"), "Add them to --fields"),
        ((run, file, "--tags", tags, "--output", tags), "is also an input"),
    ]:
        assert message in refusal("predict", *arguments)
    for listed, message in [([" "], "empty"), (map(str, range(MOST_TAGS + 1)), "100,000")]:
        with pytest.raises(UserError, match=message):
            Predictor(run, tags=listed)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tags.txt", "\ufeffcafé\r\n\r\n Paris, Texas \r\n"),
        ("tags.json", '["café", "Paris, Texas"]'),
        ("tags.csv", 'café\n"Paris, Texas"\n'),
        ("tags.CSV", "Tags\ncafé\n\nParis, Texas\n"),
        ("tags.csv", 'id,tag\n1,café\n2,"Paris, Texas"\n'),
        ("tags.csv", "Our tags;\nUses;Keyword\n3;café\n;\n9;Paris, Texas\n"),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_tags(tmp_path / name) == ["café", "Paris, Texas"]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("tags.txt", "café".encode("cp1252"), "UTF-8"),
        ("tags.txt", "rain".encode("utf-16-le"), "zero bytes"),
        ("tags.csv", b"1,rain\n2,road\n", "no column is headed"),
        ("tags.json", b'{"rain": 1}', "JSON list"),
    ],
)
def test_a_file_that_is_no_list_is_refused(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UserError, match=message):
        read_tags(tmp_path / name)
