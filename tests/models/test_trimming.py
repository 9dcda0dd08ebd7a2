import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringkas.checkpoints.embedding_rows import add_markers, keep_rows, with_marker_rows
from ringkas.checkpoints.weights import open_weights
from ringkas.devices.attention import Packing
from ringkas.errors import UserError
from ringkas.hub import ModelFiles
from ringkas.vocabulary.base import MARKERS
from ringkas.vocabulary.pretrained import load_vocabulary
from ringkas.vocabulary.tokenizers_vocabulary import TokenizersVocabulary
from ringkas.vocabulary.trimming import choose_pieces, count_pieces
from tests import made_models
from tests.made import SHORT, sample_articles

MBERT = "google-bert/bert-base-multilingual-uncased"
XLM_R = "FacebookAI/xlm-roberta-base"
TEXTS = [each["article"] for each in SHORT]
SOURCES = {
    "mt5": made_models.tiny_mt5,
    "mbart": made_models.tiny_mbart,
    "bart": made_models.tiny_bart,
    "flan": lambda _: "google/flan-t5-small",
    "mbert": lambda _: MBERT,
}


def choose(vocabulary, texts, size=None):
    return choose_pieces(vocabulary, count_pieces(vocabulary, map(vocabulary.encode, texts)), size)


@pytest.fixture(scope="module", params=[*SOURCES, pytest.param(XLM_R, marks=pytest.mark.large)])
def both(request, tmp_path_factory):
    """A vocabulary, the ids that are kept, and the trimmed one as a run folder gives it back."""
    if request.param == XLM_R:
        full = TokenizersVocabulary(ModelFiles(XLM_R).require("tokenizer.json").read_bytes())
    else:
        full = load_vocabulary(SOURCES[request.param](tmp_path_factory.mktemp("model")))
    trimmed = full.subset(kept := choose(full, TEXTS))
    return full, kept, type(trimmed)(trimmed.data, **trimmed.options)


def test_training_texts_and_special_tokens_keep_their_pieces(both):
    full, kept, trimmed = both
    assert trimmed.first_marker_id == len(kept) < full.first_marker_id
    for text in TEXTS:
        assert [kept[i] for i in trimmed.encode(text)] == full.encode(text)
    assert {kept[i] for i in trimmed.control_ids} == full.control_ids
    assert [kept[i] for i in trimmed.sentinel_ids] == list(full.sentinel_ids)
    assert [kept[i] for i in trimmed.opening("id")] == full.opening("id")
    for role in ("pad_id", "start_id", "end_id", "unknown_id"):
        assert kept[getattr(trimmed, role)] == getattr(full, role)


@given(st.lists(st.text(max_size=8) | st.sampled_from(["bridges", "東京", "Привет", "සිංහල"])))
def test_no_text_becomes_unknown(both, words):
    (full, _, trimmed), text = both, " ".join(words)
    if full.unknown_id not in full.encode(text):
        assert trimmed.unknown_id not in trimmed.encode(text)
        assert trimmed.decode(trimmed.encode(text)) == full.decode(full.encode(text))


def test_a_number_of_pieces_is_met_with_the_commonest_or_refused():
    full = load_vocabulary("google/flan-t5-small")
    needed = choose(full, TEXTS)
    more, fewer = (choose(full, TEXTS, len(needed) + change) for change in (500, -10))
    assert (len(more), len(fewer)) == (len(needed) + 500, len(needed) - 10)
    assert set(fewer) < set(needed) < set(more)
    assert full.encode(".")[-1] in fewer
    with pytest.raises(UserError, match=r"needs \d+ pieces"):
        choose(full, TEXTS, 50)


def test_real_multilingual_bert_encodes_its_training_articles_the_same():
    weights, texts = open_weights(MBERT), [each.article for each in sample_articles("train")[::15]]
    full = weights.vocabulary
    config, params = weights.read()
    config = with_marker_rows(config, full)
    kept, whole = choose(full, texts), (config, add_markers(config, params, full))
    trimmed = keep_rows(*whole, [*kept, *map(full.marker_id, MARKERS)])
    assert trimmed[0].vocab_size < whole[0].vocab_size / 4

    def encoded(vocabulary, config, params):
        start = [*vocabulary.opening("en"), vocabulary.marker_id("[ARTICLE]")]
        tokens = np.array([[*start, *vocabulary.encode(text)][:64] for text in texts])
        encode = functools.partial(config.build().apply, method="encode")
        return encode({"params": params}, tokens, Packing.of_mask(np.ones(tokens.shape, bool)))

    np.testing.assert_array_equal(encoded(full.subset(kept), *trimmed), encoded(full, *whole))
