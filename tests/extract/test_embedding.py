import json

import numpy as np
import pytest
import torch
import transformers

from ringkas.corpus import Article
from ringkas.errors import UserError
from ringkas.eval import Embedder
from ringkas.extract import extract
from ringkas.extract.embedding import EMBEDDING_MODEL
from tests.commands import refusal, ringkas
from tests.made import SAMPLE, sample_articles
from tests.made_models import tiny_bert, tiny_mt5

VECTORS = {"flood": [1, 0.1, 0], "deluge": [1, 0.2, 0], "bridge": [0.6, 0, 0.8], "cake": [-1, 0, 0]}


def ranked(**options):
    def embed(texts, language):
        return np.array([VECTORS.get(text, [1, 0, 0]) for text in texts])

    article = Article("1", "en", "cake, bridge, deluge, flood.")
    return next(extract([article], "embedding", embed=embed, **options)).keyphrases


def test_phrases_rank_by_cosine_and_diversity_passes_over_a_synonym():
    assert ranked() == ("flood", "deluge", "bridge", "cake")
    # After "flood": 0.5 * (0.981 - 0.995) for "deluge", and 0.5 * (0.6 - 0.597) for "bridge".
    assert ranked(diversity=0.5, top=2) == ("flood", "bridge")


def assert_ranks_as_transformers_vectors_do(name, max_length):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name)

    def theirs(texts, language):
        batch = tokenizer(
            texts, padding=True, truncation=True, max_length=max_length, return_tensors="pt"
        )
        with torch.no_grad():
            states = model(**batch).last_hidden_state.numpy()
        return states.mean(1, where=batch.attention_mask.bool().numpy()[..., None])

    articles, ours = sample_articles("dev")[:1], Embedder(name).means
    texts = [articles[0].article, "洪水", "बाढ़ का पानी"]
    np.testing.assert_allclose(ours(texts, "en"), theirs(texts, "en"), atol=1e-4)
    assert list(extract(articles, "embedding", embed=ours)) == list(
        extract(articles, "embedding", embed=theirs)
    )


def test_a_tiny_encoder_that_states_its_length_ranks_as_transformers_vectors_do(tmp_path):
    (tmp_path / "sentence_bert_config.json").write_text('{"max_seq_length": 16}')
    assert_ranks_as_transformers_vectors_do(tiny_bert(tmp_path), max_length=16)


@pytest.mark.large
def test_the_default_encoder_ranks_as_transformers_vectors_do():
    assert_ranks_as_transformers_vectors_do(EMBEDDING_MODEL, max_length=128)


def test_the_command_takes_one_of_our_runs_or_an_mt5(learned, tmp_path):
    run, corpus = learned
    for model in (run, tiny_mt5(tmp_path)):
        flags = "--method=embedding", "--model", model, "--diversity=0.2"
        first = ringkas("extract", corpus / "dev.jsonl", *flags).splitlines()[0]
        assert {"Storm", "old bridge"} <= set(json.loads(first)["keyphrases"])


def test_mistaken_options_are_named():
    command = "extract", SAMPLE / "dev.jsonl"
    assert "from 0 to 1" in refusal(*command, "--method=embedding", "--diversity=2")
    assert "yake cannot use --diversity" in refusal(*command, "--method=yake", "--diversity=0.5")
    assert "such does not exist" in refusal(*command, "--method=embedding", "--model=/no/such")
    with pytest.raises(UserError, match="needs an encoder"):
        extract([], "embedding")
