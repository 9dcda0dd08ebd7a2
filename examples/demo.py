"""Fine-tunes flan-t5-base on the English sample, scores it beside copying, and shows an article."""

import logging
import textwrap
from pathlib import Path

import ringkas
from ringkas.cli.process import tune_process

SAMPLE = Path(ringkas.__file__).parent / "sample"
RUN = "runs/demo"


def main():
    tune_process()
    from ringkas.corpus import read_articles, write_articles
    from ringkas.eval import Predictor
    from ringkas.extract import extract
    from ringkas.jobs import Data, Model, Optimizer, Training, train
    from ringkas.metrics import score_articles
    from ringkas.report import format_table

    logging.getLogger("ringkas").addHandler(logging.StreamHandler())
    logging.getLogger("ringkas").propagate = False
    corpus = Path(RUN).with_name("demo-corpus")  # Flan-T5 knows English, and little Indonesian.
    for split in ("train", "test"):
        english = (x for x in read_articles(SAMPLE / f"{split}.jsonl") if x.language == "en")
        write_articles(english, corpus / f"{split}.jsonl")
    train(
        RUN,
        Model("google/flan-t5-base", trim_vocabulary=8000),
        Data("lipkey_multitask_all", str(corpus), lengths={"inputs": 256}),
        Training(epochs=4, batch_size=4, eval_period=0),
        Optimizer(learning_rate=5e-4),
    )

    articles = list(read_articles(corpus / "test.jsonl"))
    predictions = list(Predictor(RUN, decoding={"title": {"max_chars": 70}}).predict(articles))
    systems = {
        "Lead-1": extract(articles, "lead"),
        "fitted Lead": extract(articles, "lead", fit=read_articles(corpus / "train.jsonl")),
        "flan-t5-base": predictions,
    }
    shown = ("summary/rouge1", "summary/rouge2", "title/rouge1", "keyphrases/f1@m")
    table = {
        name: {key: value for key, value in score_articles(each, articles).items() if key in shown}
        for name, each in systems.items()
    }
    print(f"\nOn the sample's {len(articles)} English test articles, too few to rank anything:\n")
    print(format_table(table), end="\n\n")

    written = predictions[0]
    for label, text in (
        ("article", articles[0].article),
        ("title", written.title),
        ("summary", written.summary),
        ("keyphrases", "; ".join(written.keyphrases)),
    ):
        print(textwrap.fill(text, 100, initial_indent=f"{label:<12}", subsequent_indent=" " * 12))
    print(f"\nTry your own: .venv/bin/ringkas predict {RUN} article.txt")


if __name__ == "__main__":
    main()
