"""Corpora and models that tests make for themselves."""

import json
from pathlib import Path

import ringkas
from ringkas.corpus import read_articles

SAMPLE = Path(ringkas.__file__).parent / "sample"

SHORT = [
    {"id": str(i), "language": language, "article": body, "title": title, "summary": summary}
    | {"keyphrases": keyphrases}
    for i, (language, body, title, summary, keyphrases) in enumerate(
        [
            ("en", "Rain shut the old bridge.", "Flood", "Bridge shut", ["rain", "road"]),
            ("id", "Harga cabai naik lagi.", "Cabai", "Harga naik", ["pasar", "harga"]),
            ("en", "Our choir won gold.", "Gold", "Choir wins", ["music"]),
            ("id", "Kapal tiba pagi ini.", "Kapal", "Tiba pagi", ["laut", "feri"]),
        ]
    )
]


def short_corpus(folder, records=SHORT, splits=("train", "dev", "test")):
    for split in splits:
        write_lines(folder / f"{split}.jsonl", records)
    return folder


def sample_articles(split):
    return list(read_articles(SAMPLE / f"{split}.jsonl"))


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def tiny_mt5(folder, *, tied=False, vocab_size=64):
    """Saves a random mT5 with transformers. The heads do not fill the width, as in mT5-small."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.MT5Config(
        vocab_size=vocab_size, d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=3
    )
    model = transformers.MT5ForConditionalGeneration(config)
    if not tied:
        model.lm_head.weight = torch.nn.Parameter(torch.randn(vocab_size, 32) * 0.2)
    model.save_pretrained(folder)
    return str(folder)
