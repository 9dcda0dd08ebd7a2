"""Beam search with a trained run, beside transformers and CTranslate2 with its export."""

import functools
import json
import os
import shutil
import subprocess
import sys

from peer_training import peer_model
from side_by_side import apart, from_checkout, race, show

ROUNDS = 3  # Each takes a third of the test split.
_PEER_SCRIPT = """
import sys
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
model = AutoModelForSeq2SeqLM.from_pretrained(sys.argv[1], dtype=sys.argv[3])
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
source = tokenizer("[ARTICLE] " + open(sys.argv[2]).read(), truncation=True, return_tensors="pt")
print(tokenizer.decode(model.generate(**source)[0], skip_special_tokens=True))
"""


def test_articles(flags):
    from ringkas.corpus import open_corpus

    return list(open_corpus(flags.corpus).read("test"))


def export(flags):
    from ringkas.jobs import export

    shutil.rmtree(flags.work / "export", ignore_errors=True)
    export(flags.work / "run", flags.work / "export")


def in_rounds(flags, name, summarise):
    """Summaries are kept, so that their scores can show that all did the same work."""
    articles = test_articles(flags)
    written = [""] * len(articles)

    def work(number):
        written[number::ROUNDS] = summarise(articles[number::ROUNDS])
        (flags.work / f"{name}.json").write_text(json.dumps(written))
        return len(articles[number::ROUNDS])

    summarise(articles[:2])
    return work


def ours(flags, name, dtype, **decoding):
    from ringkas.cli.process import tune_process

    tune_process()
    from ringkas.devices.hardware import Hardware
    from ringkas.eval import Predictor

    predictor = Predictor(
        flags.work / "run", decoding={"summary": decoding}, hardware=Hardware(dtype)
    )
    work = in_rounds(flags, name, lambda some: [each.summary for each in predictor.predict(some)])
    for number in range(ROUNDS):  # Compiles every shape.
        work(number)
    return work


def by_transformers(flags, name, dtype):
    import torch
    from transformers import AutoTokenizer, GenerationConfig

    folder, own = flags.work / "export", flags.work / "peer"
    model = peer_model(flags, own if own.exists() else folder, dtype=dtype)
    model.generation_config = GenerationConfig.from_pretrained(folder)
    side = "right" if flags.has_encoder else "left"
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side=side)

    def generate(inputs):
        if flags.has_encoder:
            return model.generate(**inputs)
        ones = torch.ones_like(inputs.input_ids[:, :1])
        marker = ones * tokenizer.convert_tokens_to_ids("[SUMMARY]")
        prompt = torch.hstack([inputs.input_ids, marker])
        output = model.generate(prompt, attention_mask=torch.hstack([inputs.attention_mask, ones]))
        return output[:, prompt.shape[1] :]

    def summarise(articles):
        sources = [f"[ARTICLE] {each.article}" for each in articles]
        order = sorted(range(len(sources)), key=lambda i: len(tokenizer.encode(sources[i])))
        written = {}
        for start in range(0, len(order), flags.peer_batch):
            members = order[start : start + flags.peer_batch]
            batch = [sources[i] for i in members]
            inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
            texts = tokenizer.batch_decode(generate(inputs), skip_special_tokens=True)
            written.update(zip(members, texts, strict=True))
        return [written[i] for i in range(len(sources))]

    return in_rounds(flags, name, summarise)


def convert(flags):
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(str(flags.work / "export")).convert(str(flags.work / "ct2"), force=True)


def by_ctranslate2(flags, name, dtype):
    import ctranslate2
    from tokenizers import Tokenizer

    folder = flags.work / "export"
    settings = json.loads((folder / "generation_config.json").read_text())
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(512)
    # A worker for each core is faster than one worker on all of them.
    workers = {"inter_threads": len(os.sched_getaffinity(0)), "intra_threads": 1}
    translator = ctranslate2.Translator(str(flags.work / "ct2"), compute_type=dtype, **workers)

    def summarise(articles):
        results = translator.translate_batch(
            [tokenizer.encode(f"[ARTICLE] {each.article}").tokens for each in articles],
            [["[SUMMARY]"]] * len(articles),
            max_batch_size=flags.peer_batch,
            beam_size=settings["num_beams"],
            no_repeat_ngram_size=settings["no_repeat_ngram_size"],
            max_decoding_length=settings["max_new_tokens"],
        )
        return [
            tokenizer.decode(list(map(tokenizer.token_to_id, r.hypotheses[0]))) for r in results
        ]

    return in_rounds(flags, name, summarise)


def beam_search(flags):
    apart(export, flags)
    sides = {"ringkas": (ours, flags.dtype), "transformers": (by_transformers, flags.dtype)}
    early = {
        "ringkas, early_stopping": (functools.partial(ours, early_stopping=True), flags.dtype),
        "CTranslate2, float32": (by_ctranslate2, "float32"),
        "CTranslate2, int8": (by_ctranslate2, "int8"),
    }
    if flags.has_encoder:
        apart(convert, flags)
        sides |= early
    contenders = {k: functools.partial(make, flags, k, dtype) for k, (make, dtype) in sides.items()}
    if flags.baseline:
        call = flags.baseline, "decoding", "ours", flags, "baseline", flags.dtype
        contenders["baseline"] = functools.partial(from_checkout, *call)
    results = race(contenders, ROUNDS)
    show("Beam 4 over the test split", "articles", results)
    if flags.has_encoder:
        show("Those that stop at four finished beams", "articles", {x: results[x] for x in early})
    show_quality(flags, contenders)


def show_quality(flags, names):
    """Prints each side's score and length, as shorter texts take less time."""
    from ringkas.corpus import Article
    from ringkas.metrics import score_articles

    articles = test_articles(flags)
    for name in names:
        pairs = zip(articles, json.loads((flags.work / f"{name}.json").read_text()), strict=True)
        written = [Article(each.id, each.language, summary=text) for each, text in pairs]
        rouge = score_articles(written, articles)["summary/rouge1"]
        words = sum(len(each.summary.split()) for each in written) / len(written)
        print(f"ROUGE-1 {rouge:.1f}, {words:.1f} words  {name}")


def process(*arguments):
    def work(_):
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return 1

    work(0)
    return work


def one_article(flags):
    apart(export, flags)
    race_one_article(flags, [flags.work / "run", "--dtype", flags.dtype], flags.dtype, flags.rounds)


def race_one_article(flags, our_model, dtype, rounds):
    first, file = test_articles(flags)[0], flags.work / "article.txt"
    file.write_text(first.article)
    commands = {
        "ringkas predict": ("-m", "ringkas", "predict", *our_model, file),
        "a transformers script": ("-c", _PEER_SCRIPT, flags.work / "export", file, dtype),
    }
    results = race({k: functools.partial(process, *v) for k, v in commands.items()}, rounds)
    show("One article, a whole process", "runs", results)
