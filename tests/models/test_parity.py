"""Our networks and search beside transformers', on the same weights."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
import transformers
from flax import traverse_util

from ringkas.checkpoints.embedding_rows import with_mask_id
from ringkas.checkpoints.tensors import is_transposed
from ringkas.checkpoints.transformers_weights import LAYOUTS, load_pretrained
from ringkas.decoding.beams import Allowed, Controls, Search
from ringkas.decoding.constraints import build_trie
from ringkas.decoding.slots import SlotBatch, encode, prepare_weights
from ringkas.devices.partitioning import make_mesh
from ringkas.errors import UserError
from ringkas.eval.embedder import Embedder
from ringkas.hub import ModelFiles
from ringkas.spec.decoding import Decoding
from ringkas.vocabulary.pretrained import load_vocabulary
from tests import made_models
from tests.made import sample_articles

FLAN = "google/flan-t5-small"
MBERT = "google-bert/bert-base-multilingual-uncased"
LARGE = ("facebook/bart-large-cnn", "google/mt5-small", "facebook/mbart-large-50")
SMOL, XLMR = "HuggingFaceTB/SmolLM2-135M-Instruct", "FacebookAI/xlm-roberta-base"
LARGE_LLMS = ("Qwen/Qwen3-0.6B", "google/gemma-3-270m-it", "google/t5gemma-2-270m-270m")
INDOBERT = "indolem/indobert-base-uncased"
TINY = {
    "mt5": made_models.tiny_mt5,
    "tied_mt5": functools.partial(made_models.tiny_mt5, tied=True),
    "mbart": made_models.tiny_mbart,
    "bart": made_models.tiny_bart,
    "bert": made_models.tiny_bert_with_decoder,
    "xlm_roberta": made_models.tiny_xlm_roberta,
    "masked_bert": functools.partial(made_models.tiny_bert, max_position_embeddings=320),
    "llama": made_models.tiny_llama,
    "qwen2": made_models.tiny_qwen2,
    "qwen3": made_models.tiny_qwen3,
    "gemma3": made_models.tiny_gemma3,
    "t5gemma2": made_models.tiny_t5gemma2,
}


@functools.lru_cache(maxsize=1)
def both(name):
    config, params = load_pretrained(name, masked=True)
    kind = transformers.AutoModelForSeq2SeqLM
    if config.family == "masked_lm":
        kind, config = (
            transformers.AutoModelForMaskedLM,
            with_mask_id(config, load_vocabulary(name)),
        )
    elif not config.has_encoder:
        kind = transformers.AutoModelForCausalLM
    return config, jax.device_put(params), kind.from_pretrained(name, dtype=torch.float32).eval()


def large(*values):
    return [pytest.param(value, marks=pytest.mark.large) for value in values]


@pytest.fixture(scope="module")
def tiny(request, tmp_path_factory):
    return TINY[request.param](tmp_path_factory.mktemp(request.param))


def skip_unless_downloadable(name):
    """The tests that CI runs must fail without their models, and not skip."""
    try:
        ModelFiles(name).require("config.json")
    except UserError as error:
        if name not in (*LARGE, *LARGE_LLMS, INDOBERT):
            raise
        pytest.skip(str(error))


def padded(rows):
    """Tokens and their mask."""
    mask = np.arange(max(map(len, rows))) < np.array([len(row) for row in rows])[:, None]
    tokens = np.zeros(mask.shape, np.int32)
    tokens[mask] = np.concatenate(rows)
    return tokens, mask


def english(name, field, count, prompt=""):
    vocabulary = load_vocabulary(name)
    texts = [getattr(a, field) for a in sample_articles("test") if a.language == "en"][:count]
    opening, end = vocabulary.opening("en"), vocabulary.end_id
    return padded([[*opening, *vocabulary.encode(prompt + text), end] for text in texts])


def our_logits(network, params, source, read):
    positions = jnp.broadcast_to(jnp.arange(read.shape[1]), read.shape)
    return network.apply({"params": params}, *source, read, positions)


def their_logits(config, model, source, read):
    tokens, mask, read = (torch.tensor(each).long() for each in (*source, read))
    if config.has_encoder:
        inputs = {"input_ids": tokens, "attention_mask": mask, "decoder_input_ids": read}
        return model(**inputs, use_cache=False).logits
    rows = [(row[real > 0], target) for row, real, target in zip(tokens, mask, read, strict=True)]
    if config.family == "masked_lm":
        return torch.stack([pseudo_masked_logits(config, model, *row) for row in rows])
    return torch.stack([model(torch.cat(row)[None]).logits[0, len(row[0]) :] for row in rows])


def pseudo_masked_logits(config, model, source, target):
    """s2s-ft's one pass over the source, the target, and a mask token after each of its tokens."""
    given, count = len(source), len(target)
    tokens = torch.cat([source, target, torch.full_like(target, config.mask_id)])
    positions = torch.cat([torch.arange(given + count), given + 1 + torch.arange(count)])
    sees = torch.eye(len(tokens), dtype=bool)
    sees[:, :given] = True
    sees[given:, given : given + count] = torch.ones(count, count, dtype=bool).tril().repeat(2, 1)
    return model(
        tokens[None],
        attention_mask=sees[None, None],
        position_ids=positions[None] + config.position_offset,
        token_type_ids=(positions[None] >= given) * (config.token_types - 1),
    ).logits[0, -count:]


def their_prompts(config, source, prefixes):
    """A decoder-only model reads the prefix after the source, and so needs padding on the left."""
    tokens, mask = source
    if config.has_encoder:
        inputs = {"input_ids": tokens, "attention_mask": mask, "decoder_input_ids": prefixes}
    else:
        rows = zip(tokens, mask, prefixes, strict=True)
        tokens, mask = padded([[*row[real], *prefix][::-1] for row, real, prefix in rows])
        inputs = {"input_ids": tokens[:, ::-1], "attention_mask": mask[:, ::-1]}
    return {name: torch.tensor(each.copy()).long() for name, each in inputs.items()}


def our_generation(name, source, prefixes, search, allowed, decoding):
    """Fewer rows than articles, so that most of them start where another has ended."""
    config, params, _ = both(name)
    network, mesh, count = config.build(), make_mesh(), len(prefixes)
    weights, size, written = prepare_weights(network, mesh, params), min(count - 1, 5), {}
    slots = SlotBatch(network, weights, mesh, size, search, allowed)
    for i in range(count):
        written |= slots.generate(free=1)
        encoded = encode(network, weights, *(each[i : i + 1] for each in source))
        slots.insert(encoded, prefixes[i : i + 1], [Controls.of(decoding)], [i])
    return [found for _, found in sorted((written | slots.generate(size)).items())]


def assert_same_generation(
    name, source, decoding, max_length, prefix=(0,), banned=(), end=1, phrases=None, **more
):
    """All the finished beams and their scores are compared."""
    (config, _, model), count = both(name), decoding.beam_size
    prefixes = np.tile(prefix, (len(source[0]), 1))
    search = Search.of(decoding, len(prefix), max_length, end)
    allowed = Allowed(np.isin(np.arange(config.vocab_size), banned), phrases)
    ours = our_generation(name, source, prefixes, search, allowed, decoding)
    prompts = their_prompts(config, source, prefixes)
    given = prompts.get("decoder_input_ids", prompts["input_ids"]).shape[1]
    theirs = model.generate(
        **prompts,
        decoder_start_token_id=prefix[0],
        eos_token_id=end,
        max_new_tokens=max_length,
        min_new_tokens=decoding.min_length,
        num_beams=decoding.beam_size,
        length_penalty=decoding.length_penalty,
        no_repeat_ngram_size=decoding.no_repeat_ngram or 0,
        early_stopping=decoding.early_stopping,
        suppress_tokens=list(banned) or None,
        num_return_sequences=count,
        return_dict_in_generate=True,
        output_scores=True,
        **more,
    )

    def texts(rows):
        return [row[: [*row, end].index(end)] for row in rows]

    ours = [each for found in ours for each in found[:count]]
    written = texts(each.tokens for each in ours)
    assert written == texts(theirs.sequences[:, given:].tolist())
    assert any(written)
    if count > 1:
        scores = [each.score for each in ours]
        np.testing.assert_allclose(scores, theirs.sequences_scores, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "name", ["google-t5/t5-small", *large(FLAN, SMOL, XLMR, *LARGE, *LARGE_LLMS)]
)
def test_pretrained_logits_match(name):
    skip_unless_downloadable(name)
    config, params, model = both(name)
    source, (read, real) = english(name, "article", 2), english(name, "summary", 2)
    ours = jax.jit(functools.partial(our_logits, config.build()))(params, source, read)
    with torch.no_grad():
        theirs = their_logits(config, model, source, read).numpy()
    assert np.abs(ours - theirs)[real].max() < 1e-3


@pytest.mark.parametrize(
    "decoding",
    [*large(Decoding(beam_size=1, no_repeat_ngram=0)), Decoding(no_repeat_ngram=3)],
    ids=["greedy", "beam"],
)
def test_generation_matches_on_real_text(decoding):
    assert_same_generation(FLAN, english(FLAN, "article", 3, "summarize: "), decoding, 16)


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("name", large(SMOL, *LARGE_LLMS))
def test_an_llms_generation_matches_on_real_text(name, beams):
    skip_unless_downloadable(name)
    vocabulary = load_vocabulary(name)
    before, after = vocabulary.prompt_frame("en")
    texts = [a.article for a in sample_articles("test") if a.language == "en"][:3]
    prompts = [[*before, *vocabulary.encode(f"Summarize: {text}"), *after] for text in texts]
    sources, (start, *_) = zip(*map(vocabulary.decoder_start, prompts), strict=True)
    decoding = Decoding(beam_size=beams, no_repeat_ngram=0)
    assert_same_generation(name, padded(sources), decoding, 24, (start,), end=vocabulary.end_id)


@pytest.mark.parametrize("name", [MBERT, *large(*LARGE[1:], INDOBERT)])
def test_a_real_multilingual_tokeniser_gives_transformers_ids(name):
    skip_unless_downloadable(name)
    ours, theirs = load_vocabulary(name), transformers.AutoTokenizer.from_pretrained(name)
    for text in (*(each.article for each in sample_articles("test")), "北京 Привет සිංහල"):
        assert ours.encode(text) == theirs.encode(text, add_special_tokens=False)


def assert_same_layers(name, text, layers):
    (ours,) = Embedder(name).layers([text], layers)
    inputs = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt")
    with torch.no_grad():
        output = transformers.BertModel.from_pretrained(name)(**inputs, output_hidden_states=True)
    theirs = [output.hidden_states[layer][0].numpy() for layer in layers]
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize("name", large(MBERT, INDOBERT))
def test_a_real_berts_layers_match(name):
    skip_unless_downloadable(name)
    assert_same_layers(name, sample_articles("test")[0].summary + " 北京 Привет", (12, 6))


def test_a_tiny_berts_layers_match(tmp_path):
    assert_same_layers(made_models.tiny_bert(tmp_path), "Rain shut the old bridge.", (2, 1))


@pytest.mark.parametrize(
    "tiny", [*(name for name in TINY if name != "tied_mt5"), *large("tied_mt5")], indirect=True
)
def test_a_tiny_models_logits_and_gradients_match(tiny):
    config, params, model = both(tiny)
    random = np.random.default_rng(0)
    # Longer than T5's farthest relative position, and with padding on both sides.
    source = padded([random.integers(3, 60, length) for length in (150, 9)])
    read, real = padded([random.integers(3, 60, length) for length in (5, 140)])
    labels = read[::-1].astype(np.int64)

    def loss(params):
        # Rematerialised, which must change nothing.
        logits = our_logits(config.build(remat=True), params, source, read)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
        return losses.mean(where=real), logits

    gradients, logits = jax.jit(jax.grad(loss, has_aux=True))(params)
    expected = their_logits(config, model, source, read)
    np.testing.assert_allclose(logits[real], expected.detach().numpy()[real], atol=1e-4)
    torch.nn.functional.cross_entropy(expected[real], torch.tensor(labels[real])).backward()
    named = model.named_parameters(remove_duplicate=config.family != "masked_lm")
    theirs = {k: v.grad.numpy() for k, v in named if v.grad is not None}
    if config.family == "bert":  # Loading it has untied the two embeddings.
        tied = theirs.pop("decoder.model.decoder.embed_tokens.weight")
        tied += theirs.pop("decoder.lm_head.weight", 0)
        theirs["encoder.embeddings.word_embeddings.weight"] += tied
    not_ours = "eoi_embedding", "decoder.weight", "decoder.bias"  # For images, and tied copies.
    theirs = {name: x for name, x in theirs.items() if not name.endswith(not_ours)}
    ours = traverse_util.flatten_dict(gradients, sep="/")
    assert len(ours) == len(theirs)
    for path, name in LAYOUTS[config.family].tensor_names(config).items():
        actual = ours[path].T if is_transposed(path) else ours[path]
        tolerance = 1e-4 * np.abs(theirs[name]).max() + 1e-7  # A key's bias has no gradient.
        np.testing.assert_allclose(actual, theirs[name], atol=tolerance)


# BERT's decoder is mBART's, and the tests below search with an untied mT5.
@pytest.mark.parametrize(
    "tiny",
    [
        "tied_mt5",
        "bart",
        "bert",
        "qwen3",
        "gemma3",
        "t5gemma2",
        *large("mt5", "mbart", "llama", "qwen2"),
    ],
    indirect=True,
)
def test_a_tiny_models_beams_match(tiny):
    random = np.random.default_rng(1)
    source = padded([random.integers(3, 60, random.integers(1, 9)) for _ in range(8)])
    # For a decoder-only model, transformers would ban the source's n-grams too.
    decoding = Decoding(no_repeat_ngram=2 if both(tiny)[0].has_encoder else 0)
    assert_same_generation(tiny, source, decoding, 12, prefix=(2, 11, 7), end=2)


@pytest.mark.parametrize("tiny", ["xlm_roberta", "masked_bert"], indirect=True)
def test_a_masked_models_beams_have_the_scores_of_teacher_forcing(tiny):
    """transformers cannot generate with it, so it scores what we wrote with the cache."""
    (config, _, model), random, prefix = both(tiny), np.random.default_rng(1), [2, 11, 7]
    source = padded([random.integers(3, 60, random.integers(1, 9)) for _ in range(8)])
    decoding, allowed = Decoding(length_penalty=0.0), Allowed(np.arange(config.vocab_size) == 2)
    search = Search.of(decoding, len(prefix), 6, end_id=2)
    found = our_generation(tiny, source, np.tile(prefix, (8, 1)), search, allowed, decoding)
    for rank in range(decoding.beam_size):
        texts = np.array([prefix + beams[rank].tokens for beams in found])
        with torch.no_grad():
            log_probs = their_logits(config, model, source, texts[:, :-1]).log_softmax(-1).numpy()
        expected = np.take_along_axis(log_probs, texts[:, 1:, None], -1)[:, 2:, 0].sum(1)
        np.testing.assert_allclose([beams[rank].score for beams in found], expected, rtol=1e-4)


@pytest.fixture(scope="module")
def restless(tmp_path_factory):
    """A random model with so few tokens that its beams often end and repeat themselves."""
    return made_models.tiny_mt5(tmp_path_factory.mktemp("restless"), vocab_size=12)


@pytest.mark.parametrize(
    "decoding",
    [
        Decoding(beam_size=1, no_repeat_ngram=2, min_length=5),
        Decoding(beam_size=3, no_repeat_ngram=0, length_penalty=2.0),
        Decoding(beam_size=4, no_repeat_ngram=3, length_penalty=0.0, min_length=4),
        Decoding(beam_size=2, no_repeat_ngram=1, early_stopping=True),
    ],
    ids=repr,
)
def test_search_settings_mean_what_they_do_in_transformers(restless, decoding):
    random = np.random.default_rng(1)
    source = padded([random.integers(2, 12, random.integers(1, 9)) for _ in range(48)])
    assert_same_generation(restless, source, decoding, 14, prefix=(0, 11), banned=(0, 2))


@pytest.mark.parametrize("beams", [1, 3])
def test_a_search_among_phrases_writes_what_transformers_does_under_the_same_rule(restless, beams):
    separator, end = 10, 1
    phrases = {(3,), (3, 4), (3, 4, 5), (3, 6), (7, 7), (8,), (9, 3, 4)}

    def may_follow(_, tokens):
        written, current = [], ()
        for token in tokens.tolist()[2:]:
            written += [current] * (token == separator)
            current = () if token == separator else (*current, token)
        left = [(*each, separator) for each in phrases.difference(written)]
        options = {each[len(current)] for each in left if each[: len(current)] == current}
        return [*options, *[end] * (separator in options or not options)]

    random = np.random.default_rng(2)
    source = padded([random.integers(2, 12, random.integers(1, 9)) for _ in range(24)])
    assert_same_generation(
        restless,
        source,
        Decoding(beam_size=beams, no_repeat_ngram=0, length_penalty=2.0),
        24,
        prefix=(0, 11),
        phrases=build_trie(phrases, separator),
        prefix_allowed_tokens_fn=may_follow,
    )
