"""Each family, from a transformers folder, through training, and back to transformers."""

import contextlib
import functools
import io
import itertools
import json
import re
import shutil

import ctranslate2
import jax
import numpy as np
import pytest
import torch
import transformers

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.checkpoints.weights import open_weights
from tests import made_models
from tests.commands import BY_HEART, finish, predict, refusal, ringkas, start, train, training
from tests.made import SHORT, short_corpus

# As in the real models, and as CTranslate2 assumes, both stacks have the same number of heads.
_HEADS = {"decoder_attention_heads": 4}
FAMILIES = {
    "mt5": (made_models.tiny_mt5, "mt5_base"),
    "mbart": (functools.partial(made_models.tiny_mbart, **_HEADS), "mbart_large_50"),
    "bart": (functools.partial(made_models.tiny_bart, **_HEADS), "mbart_large_50"),
    "bert": (made_models.tiny_bert, "indobert_base"),
    "xlm_roberta": (made_models.tiny_xlm_roberta, "xlm_roberta_base"),
    "masked_bert": (made_models.tiny_bert, "indobert_masked"),
    "qwen3": (made_models.tiny_qwen3, "qwen3_0_6b"),
    "gemma3": (made_models.tiny_gemma3, "gemma3_270m"),
    "t5gemma2": (made_models.tiny_t5gemma2, "t5gemma2_270m"),
}
_SLOW = {"masked_bert"}
every_family = pytest.mark.parametrize(
    "family",
    [pytest.param(x, marks=[pytest.mark.large] * (x in _SLOW)) for x in [*FAMILIES, "bytes"]],
)
ctranslate2s_families = pytest.mark.parametrize("family", ["mt5", "mbart", "bart", "bytes"])


def model_flags(family, folder):
    make, file = FAMILIES[family]
    small = "--gin.BertConfig.num_decoder_layers=1", "--gin.BertConfig.decoder_mlp_dim=96"
    return f"--gin_file=models/{file}.gin", f"--gin.INITIAL_CHECKPOINT_PATH={make(folder)}", *small


@pytest.fixture
def exported(family, learned, once):
    """A run that knows the short corpus by heart, its export, and the corpus. Most are trimmed."""

    def make(folder):
        if family == "bytes":
            shutil.copytree(learned[0], folder / "run")
        else:
            flags = *BY_HEART, f"--gin.TRIM_VOCABULARY={family != 'bart'}"
            model = model_flags(family, folder)
            train(folder / "run", learned[1], "lipkey_multitask_all", *flags, model=model)
        ringkas("export", folder / "run", folder / "exported")

    folder = once(f"exported-{family}", make)
    return folder / "run", folder / "exported", learned[1]


@pytest.mark.parametrize("family", ["xlm_roberta", "qwen3", "gemma3"])
def test_a_model_with_one_stack_gives_the_corpus_back(exported):
    run, _, corpus = exported
    for article, ours in zip(SHORT, predict(run, corpus / "test.jsonl"), strict=True):
        assert ours | {"article": article["article"]} == article


@pytest.mark.parametrize("family", ["mt5", "mbart", "bart", "bert", "t5gemma2", "bytes"])
def test_predict_and_transformers_both_give_the_corpus_back(exported):
    run, folder, corpus = exported
    model, loading = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(loading.values())
    tokenizer, vocabulary = (
        transformers.AutoTokenizer.from_pretrained(folder),
        RunFolder(run).vocabulary,
    )
    settings = transformers.GenerationConfig.from_pretrained(folder, "generation_keyphrases.json")
    for article, ours in zip(SHORT, predict(run, corpus / "test.jsonl"), strict=True):
        assert ours | {"article": article["article"]} == article
        if languages := vocabulary.options.get("languages"):
            tokenizer.src_lang = languages[article["language"]]
        inputs = tokenizer(f"[ARTICLE] {article['article']}", return_tensors="pt")
        source = [vocabulary.marker_id("[ARTICLE]"), *vocabulary.encode(article["article"])]
        opening = vocabulary.opening(article["language"])
        assert inputs.input_ids[0].tolist() == [*opening, *source, vocabulary.end_id]
        prefix = [vocabulary.start_id, *vocabulary.target_prefix("keyphrases", article["language"])]
        output = model.generate(
            **inputs, decoder_input_ids=torch.tensor([prefix]), generation_config=settings
        )
        text = tokenizer.decode(output[0], skip_special_tokens=True)
        assert [phrase.strip() for phrase in text.split("<sep>")] == ours["keyphrases"]


@every_family
def test_the_exported_tokeniser_reads_any_script_as_the_run_did(exported):
    run, folder, _ = exported
    vocabulary = RunFolder(run).vocabulary
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for text in ("Rain in 北京 and සිංහල 🌧 today", "é <0x41> the bridge"):
        ids = vocabulary.encode(text)
        if vocabulary.kind == "sentencepiece":  # mT5, which falls back to bytes.
            assert vocabulary.decode(ids) == tokenizer.decode(ids) == text
        assert tokenizer.encode(text, add_special_tokens=False) == ids


@ctranslate2s_families
def test_ctranslate2_gives_the_corpus_back(exported, tmp_path):
    run, folder, _ = exported
    vocabulary = RunFolder(run).vocabulary
    converter = ctranslate2.converters.TransformersConverter(str(folder))
    translator = ctranslate2.Translator(converter.convert(str(tmp_path), force=True))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for article in SHORT:
        if languages := vocabulary.options.get("languages"):
            tokenizer.src_lang = languages[article["language"]]
        source = tokenizer.encode(f"[ARTICLE] {article['article']}")
        prefix = vocabulary.target_prefix("summary", article["language"])
        tokens = ([tokenizer.convert_ids_to_tokens(ids)] for ids in (source, prefix))
        (result,) = translator.translate_batch(*tokens, beam_size=1)
        written = tokenizer.convert_tokens_to_ids(result.hypotheses[0])
        assert vocabulary.decode(written[len(prefix) :]) == article["summary"]


@pytest.mark.parametrize("family", ["qwen3", "gemma3", "t5gemma2"])
def test_an_llms_ctranslate2_export_keeps_limits_and_tag_lists(exported, tmp_path):
    run, _, corpus = exported
    ringkas("export", run, tmp_path / "int8", "--format=ctranslate2")
    (tmp_path / "tags.txt").write_text("\n".join(x for each in SHORT for x in each["keyphrases"]))
    given = corpus / "test.jsonl", f"--tags={tmp_path / 'tags.txt'}", "--max-words=summary=2"
    lines = ringkas("predict", tmp_path / "int8", *given).splitlines()
    for article, found in zip(SHORT, map(json.loads, lines), strict=True):
        assert found["keyphrases"] == article["keyphrases"]
        assert 0 < len(found["summary"].split()) <= 2


@pytest.mark.parametrize("family", ["qwen3", "gemma3", "t5gemma2"])
@pytest.mark.parametrize("flags", [[], ["--temperature=0.1"], ["--max-words=title=9"]])
def test_an_llms_ctranslate2_export_varies_and_samples(exported, tmp_path, flags):
    run, _, corpus = exported
    ringkas("export", run, tmp_path, "--format=ctranslate2")
    given = corpus / "test.jsonl", "--fields=title", "--alternatives=4", "--max-overlap=0", *flags
    lines = ringkas("predict", tmp_path, *given).splitlines()
    assert [json.loads(line)["title"] for line in lines] == [each["title"] for each in SHORT]


@pytest.mark.parametrize("family", ["mt5", "mbart", "bart", "qwen3", "gemma3", "t5gemma2", "bytes"])
def test_our_own_ctranslate2_export_predicts_as_the_run_does(exported, tmp_path):
    run, _, corpus = exported
    ringkas("export", run, tmp_path, "--format=ctranslate2")
    given = corpus / "test.jsonl", "--alternatives=4", "--max-overlap=1"
    lines = ringkas("predict", tmp_path, *given).splitlines()
    ratios = []
    for line, expected in zip(lines, predict(run, *given), strict=True):
        found = json.loads(line)
        ours, exact = found.pop("alternatives"), expected.pop("alternatives")
        assert found == expected
        for field in ("summary", "title", "keyphrases"):
            assert ours[field][0]["score"] == pytest.approx(exact[field][0]["score"], abs=1e-3)
            # The best text's score is nearly 0, so only a runner-up's shows a wrong scale.
            pairs = itertools.product(ours[field][1:], exact[field][1:])
            ratios += [a["score"] / b["score"] for a, b in pairs if a["text"] == b["text"]]
    # A few runners-up have the same text from other tokens, such as a byte that is no character.
    assert len(ratios) > 3
    assert np.quantile(ratios, [0.25, 0.75]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("family", ["bert"])
def test_bert_has_no_ctranslate2_export(exported, tmp_path):
    run, folder, _ = exported
    assert "cannot write with BERT" in refusal("export", run, tmp_path, "--format=ctranslate2")
    with pytest.raises(ValueError, match="No conversion is registered"):
        ctranslate2.converters.TransformersConverter(str(folder)).convert(str(tmp_path), force=True)


def test_a_dry_run_suggests_trimming_where_it_saves_much(learned, tmp_path):
    vocabulary = "--gin.Model.vocabulary=google/flan-t5-small"
    job = training(tmp_path, learned[1], "lipkey_title", vocabulary, "--dry-run")
    assert "TRIM_VOCABULARY=True would keep" in ringkas(*job)
    assert "TRIM" not in ringkas(*job, "--gin.TRIM_VOCABULARY=True")


@every_family
def test_the_model_cards_example_runs(exported):
    _, folder, _ = exported
    (code,) = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code.replace("The body.", SHORT[0]["article"]), names := {})
    _, loading = type(names["model"]).from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values())
    assert printed.getvalue().strip() == SHORT[0]["summary"]


@every_family
def test_the_model_cards_example_reads_a_spelt_marker_as_text(exported):
    run, folder, _ = exported
    (code,) = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)
    vocabulary, names = RunFolder(run).vocabulary, {}
    with contextlib.chdir(folder):
        exec(code.partition("prefix =")[0].replace("The body.", "a [TITLE] b <sep> </s>"), names)
    special = {*vocabulary.control_ids, *range(vocabulary.first_marker_id, vocabulary.size)}
    frame = [*vocabulary.opening("en"), vocabulary.marker_id("[ARTICLE]"), vocabulary.end_id]
    assert [token for token in names["source"] if token in special] == frame


@every_family
def test_an_export_comes_back_with_the_same_weights_and_markers(exported):
    run, weights = RunFolder(exported[0]), open_weights(exported[1])
    vocabulary, (config, params) = weights.vocabulary, weights.read()
    assert weights.has_markers
    assert config == run.record.config
    jax.tree.map(
        np.testing.assert_array_equal,
        params,
        open_weights(run.checkpoint(run.best_step())).read()[1],
    )
    assert vocabulary.first_marker_id == run.vocabulary.first_marker_id
    assert vocabulary.encode("a <sep> [TITLE]") == run.vocabulary.encode("a <sep> [TITLE]")


def test_export_overwrites_nothing(learned):
    assert "is not empty" in refusal("export", learned[0], learned[1])


def test_export_opens_no_accelerator(learned, tmp_path):
    """JAX fails if it tries to open a platform that does not exist."""
    before = "import os; os.environ['JAX_PLATFORMS'] = 'busy_accelerator'"
    finish(start("export", learned[0], tmp_path, before=before, blocked=["tensorflow"]))
    assert (tmp_path / "model.safetensors").exists()


def test_mbart_refuses_a_language_it_lacks_and_lengths_past_its_positions(tmp_path):
    corpus = short_corpus(tmp_path / "corpus", [*SHORT, SHORT[0] | {"id": "9", "language": "pa"}])
    job = training(tmp_path / "run", corpus, "lipkey_title", model=model_flags("mbart", tmp_path))
    assert "no language id for 'pa'" in refusal(*job)
    assert "only 160 positions" in refusal(*job, "--gin.TASK_FEATURE_LENGTHS={'inputs': 512}")
