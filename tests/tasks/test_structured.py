import functools

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ringkas.corpus import Article
from ringkas.hub import ModelFiles
from ringkas.tasks.formats import Format
from ringkas.tasks.structured import encode_source, encode_target
from ringkas.vocabulary.base import MARKERS, ByteVocabulary
from ringkas.vocabulary.pretrained import load_vocabulary
from ringkas.vocabulary.tokenizers_vocabulary import TokenizersVocabulary

FLAN = "google/flan-t5-small"
BYTES = ByteVocabulary()
SPELLINGS = [*MARKERS, "［TITLE］", "[TI\x01TLE]", "</s>", "<pad>", "<extra_id_0>", " ", "a"]


@functools.cache
def vocabulary(kind):
    if kind == "tokenizer.json":
        return TokenizersVocabulary(ModelFiles(FLAN).require(kind).read_bytes())
    return load_vocabulary(kind)


@pytest.mark.parametrize("kind", ["bytes", FLAN, "tokenizer.json"])
@given(st.lists(st.sampled_from(SPELLINGS) | st.text(max_size=3), max_size=6).map("".join))
@example("".join(SPELLINGS))
def test_no_text_becomes_a_marker_or_a_control_token(kind, text):
    ours = vocabulary(kind)
    article = Article("1", "en", text, text, keyphrases=(f"a{text}", "b"))
    ids = encode_source(article, ("title", "keyphrases"), ours, 4096).ids
    special = [i for i in ids if i >= ours.first_marker_id or i in ours.control_ids]
    markers = map(ours.marker_id, ("[TITLE]", "[KEYPHRASES]", "<sep>", "[ARTICLE]"))
    assert special == [*markers, ours.end_id]


def test_a_source_holds_only_the_given_fields():
    article = Article("1", "en", "Body.", "Head", "Gist", ("one", "two"))

    def shown(*given):
        return BYTES.decode(encode_source(article, given, BYTES, 99).ids)

    assert shown() == "[ARTICLE] Body."
    both = "[TITLE] Head [KEYPHRASES] one <sep> two [ARTICLE] Body."
    assert shown("title", "keyphrases") == both


@given(st.integers(8, 80), st.integers(0, 99), st.integers(0, 30), st.integers(1, 99))
def test_truncation_keeps_the_markers_some_body_and_the_end(length, title, phrases, body):
    article = Article("1", "en", "b" * body, "t" * title, keyphrases=("kk",) * phrases)
    whole = encode_source(article, ("title", "keyphrases"), BYTES, 9999).ids
    ids, truncated = encode_source(article, ("title", "keyphrases"), BYTES, length)
    assert len(ids) <= length
    assert truncated == (ids != whole) == (len(whole) > length)
    assert set(map(BYTES.marker_id, ("[TITLE]", "[KEYPHRASES]", "[ARTICLE]"))) <= set(ids)
    assert ids[-2:] == [*BYTES.encode("b"), BYTES.end_id]


def test_the_body_is_cut_before_the_title():
    ids = encode_source(Article("1", "en", "b" * 99, "Head"), ("title",), BYTES, 16).ids
    assert BYTES.decode(ids) == "[TITLE] Head [ARTICLE] " + "b" * 9


def test_keyphrases_are_split_at_the_marker_alone():
    article = Article("1", "en", keyphrases=("a <sep> b", "north; south"))
    ids = encode_target(article, "keyphrases", BYTES, 99).ids
    assert Format().decode(ids[1:], "keyphrases", BYTES) == article.keyphrases


@pytest.mark.parametrize(("length", "ends"), [(10, True), (9, False), (8, False)])
def test_a_target_that_is_cut_does_not_teach_the_model_to_end(length, ends):
    article = Article("1", "en", title="Flooding", summary="Wet.")
    title, summary = (encode_target(article, f, BYTES, length) for f in ("title", "summary"))
    assert (BYTES.end_id in title.ids, title.truncated, len(title.ids)) == (ends, not ends, length)
    assert BYTES.split_targets(title.ids + summary.ids) == [title.ids, summary.ids]
