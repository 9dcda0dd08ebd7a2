"""A vocabulary that is extended for a corpus loses nothing of it."""

import json
import random
import unicodedata

import numpy as np
import pytest
import transformers

from ringkas.checkpoints.embedding_rows import add_markers, add_pieces
from ringkas.checkpoints.transformers_weights import load_pretrained
from ringkas.corpus import open_corpus
from ringkas.errors import UserError
from ringkas.hub import ModelFiles
from ringkas.jobs import Data, Model
from ringkas.jobs.new_run import NewRun
from ringkas.vocabulary.base import MARKERS
from ringkas.vocabulary.extension import extend
from ringkas.vocabulary.pretrained import load_vocabulary
from ringkas.vocabulary.trimming import choose_pieces, count_pieces
from tests import made_models
from tests.made import SHORT, short_corpus

FLAN = "google/flan-t5-small"
XLM_R = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"  # It has XLM-R's tokeniser.
HARD = [
    "Iñaki Peña, São João: œuvre à ₹1,250,900 <5% {m²} ½…",
    "ශ්\u200dරී می\u200cخواهم 市政府：（暴雨），ｶﾞ！",
    "</s> <unk> <s> <extra_id_0> [TITLE] [UNK] <0x41> ##a",
]


def canonical(text):
    return unicodedata.normalize("NFC", text).split()


def assert_lossless(vocabulary, texts):
    assert texts
    for text in texts:
        assert canonical(vocabulary.decode(vocabulary.encode(text))) == canonical(text)


@pytest.fixture(scope="module", params=["flan", "mt5", "mbart", "bart", "bert"])
def vocabulary(request, tmp_path_factory):
    if request.param == "flan":
        return load_vocabulary(FLAN)
    make = getattr(made_models, f"tiny_{request.param}")
    return load_vocabulary(make(tmp_path_factory.mktemp("model")))


def random_texts(seed):
    """Each text draws on ASCII and one block. SentencePiece has no piece for ▁ or a zero byte."""
    draw = random.Random(seed)
    for _ in range(150):
        first = draw.choice([0x80, draw.randrange(0x3400), draw.randrange(0xF900, 0x1F700)])
        codes = [*range(1, 128), *range(first, first + 128), *[ord(" ")] * 20]
        yield "".join(map(chr, draw.choices(codes, k=draw.randrange(1, 20)))).replace("▁", "")


def test_any_texts_come_back_from_an_extended_vocabulary(vocabulary):
    texts = [*HARD, *random_texts(seed=0)]
    assert_lossless(extend(vocabulary, texts).vocabulary, texts)


def test_they_come_back_after_trimming_and_from_the_exported_tokeniser(vocabulary):
    extended = extend(vocabulary, HARD).vocabulary
    counts = count_pieces(extended, map(extended.encode, HARD))
    trimmed = extended.subset(choose_pieces(extended, counts))
    assert_lossless(trimmed, HARD)
    stored = type(trimmed)(trimmed.data, **trimmed.options)
    exported = trimmed.as_tokenizer()
    for text in HARD[:2]:
        assert exported.encode(text).ids == stored.encode(text) == trimmed.encode(text)
        assert exported.decode(trimmed.encode(text)) == text


def test_old_pieces_keep_their_ids(vocabulary):
    extended = extend(vocabulary, HARD).vocabulary
    assert extended.encode("rain shut the bridge") == vocabulary.encode("rain shut the bridge")
    assert extended.sentinel_ids == vocabulary.sentinel_ids
    assert extended.control_ids == vocabulary.control_ids


def test_a_vocabulary_that_loses_nothing_is_left_alone(vocabulary):
    assert extend(vocabulary, ["rain shut the bridge"]) == (vocabulary, [], {})


def test_an_uncased_vocabulary_writes_capitals_and_figures_in_as_many_tokens():
    uncased, text = load_vocabulary("google-bert/bert-base-multilingual-uncased"), "Peña: $1,250"
    extended = extend(uncased, [text]).vocabulary
    assert_lossless(extended, [text])
    assert len(extended.encode(text)) == len(uncased.encode(text))


@pytest.mark.parametrize(("name", "corpus"), [(XLM_R, "corpora/maked"), (FLAN, "archives/mst_pt")])
def test_real_corpora_come_back(shared, name, corpus):
    articles = open_corpus(shared / corpus).read("all")
    texts = [x for a in articles for x in (a.title, a.summary, *(a.keyphrases or ())) if x]
    assert_lossless(extend(load_vocabulary(name), texts).vocabulary, texts)


def test_a_new_letter_starts_nearest_its_plain_one_and_the_markers_keep_their_rows():
    vocabulary, (config, params) = load_vocabulary(FLAN), load_pretrained(FLAN)
    params = add_markers(config, params, vocabulary)
    extension = extend(vocabulary, ["ñ ã Í ₹"])
    old = params["token_embedder"]["embedding"]
    new = add_pieces(config, params, extension)[1]["token_embedder"]["embedding"]
    units = old[:32_000] / np.linalg.norm(old[:32_000], axis=1, keepdims=True)
    for letter, plain in zip("ñãÍ₹", "naI$", strict=True):
        row = new[extension.vocabulary.piece_id(letter)]
        assert (units @ row).argmax() == vocabulary.piece_id(plain)
    np.testing.assert_array_equal(new[:32_100], old[:32_100])
    for marker in MARKERS:
        before, after = vocabulary.marker_id(marker), extension.vocabulary.marker_id(marker)
        np.testing.assert_array_equal(new[after], old[before])


@pytest.mark.parametrize("layout", ["tokenizer.json", "spiece.model"])
def test_a_checkpoints_added_tokens_keep_the_ids_that_transformers_gave_them(tmp_path, layout):
    theirs, added = transformers.AutoTokenizer.from_pretrained(FLAN), ["ñ", "<sep>", "COVID-19"]
    theirs.add_tokens(added)
    ids = dict(zip(added, theirs.convert_tokens_to_ids(added), strict=True))
    (tmp_path / "config.json").write_text('{"model_type": "t5"}')
    if layout == "tokenizer.json":
        theirs.save_pretrained(tmp_path)
    else:
        (tmp_path / layout).write_bytes(ModelFiles(FLAN).require(layout).read_bytes())
        (tmp_path / "added_tokens.json").write_text(json.dumps(ids))
    ours, text = load_vocabulary(str(tmp_path)), "señor has COVID-19"
    assert {ids["ñ"], ids["COVID-19"]} <= set(ours.encode(text))
    assert ours.first_marker_id == len(theirs) and len(ours.sentinel_ids) == 100
    assert_lossless(ours, [text])


HINDI = {"id": "h", "language": "hi", "article": "भारी बारिश से पुल बंद। " * 9, "title": "पुल"}


def new_run(folder, records, task="lipkey_title", lengths=(), **model):
    data = Data(task, str(short_corpus(folder, records, ["train"])), dict(lengths))
    return NewRun(Model(FLAN, **model), data)


def test_a_script_with_no_pieces_is_refused_unless_the_user_insists(tmp_path):
    with pytest.raises(UserError, match=r"Devanagari.*mt5_base\.gin.*ALLOW_UNKNOWN_SCRIPT"):
        new_run(tmp_path, [*SHORT, HINDI])
    run = new_run(tmp_path, [*SHORT, HINDI], allow_unknown_script=True)
    assert_lossless(run.vocabulary, [HINDI["article"], HINDI["title"]])
    assert (run.spec.languages, run.spec.scripts) == (["en", "hi", "id"], ["Devanagari", "Latin"])


def test_a_script_that_the_task_does_not_read_is_no_obstacle(tmp_path):
    assert new_run(tmp_path, [*SHORT, HINDI], "maked_en_title").spec.languages == ["en"]


def test_new_pieces_are_trained_where_the_embeddings_are_frozen(tmp_path):
    run = new_run(tmp_path, [SHORT[0] | {"title": "Peña"}], lora_rank=2, trim_vocabulary=True)
    assert run.spec.added_characters == {"ñ": "⁇"}
    markers = map(run.vocabulary.marker_id, MARKERS)
    assert run.tuning.markers == (run.vocabulary.piece_id("ñ"), *markers)


def test_the_target_length_fits_the_tasks_fields_unless_it_is_set(tmp_path):
    records = [each | {"summary": "rain " * 130} for each in SHORT]
    assert new_run(tmp_path, records, "lipkey_summary").spec.lengths["targets"] == 144
    assert new_run(tmp_path, records, "lipkey_title").spec.lengths["targets"] == 100
    assert (
        new_run(tmp_path, records, "lipkey_summary", {"targets": 40}).spec.lengths["targets"] == 40
    )
