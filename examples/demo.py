"""Fine-tunes flan-t5-small on the sample, scores it beside Lead-1, and shows one article."""

import logging
import textwrap
from pathlib import Path

import ringkas
from ringkas.cli.process import tune_process

SAMPLE = Path(ringkas.__file__).parent / "sample"
RUN = "runs/demo"


def main():
    tune_process()
    from ringkas.corpus import read_articles
    from ringkas.eval import Predictor
    from ringkas.extract import extract
    from ringkas.jobs import Data, Model, Optimizer, Training, train
    from ringkas.metrics import score_articles
    from ringkas.report import format_table

    logging.getLogger("ringkas").addHandler(logging.StreamHandler())
    logging.getLogger("ringkas").propagate = False
    train(
        RUN,
        Model("google/flan-t5-small"),
        Data("lipkey_multitask_all", str(SAMPLE), lengths={"inputs": 256, "targets": 56}),
        Training(epochs=5, batch_size=4, eval_period=0),
        Optimizer(learning_rate=7e-4),
    )

    articles = list(read_articles(SAMPLE / "test.jsonl"))
    predictions = list(Predictor(RUN).predict(articles))
    systems = {"Lead-1": extract(articles, "lead"), "flan-t5-small": predictions}
    shown = ("summary/rouge1", "summary/rouge2", "title/rouge1", "keyphrases/f1@m")
    table = {
        name: {key: value for key, value in score_articles(each, articles).items() if key in shown}
        for name, each in systems.items()
    }
    print(f"\nOn the sample's {len(articles)} test articles, which are too few to rank anything:\n")
    print(format_table(table), end="\n\n")

    index = next(i for i, article in enumerate(articles) if article.language == "en")
    written = predictions[index]
    for label, text in (
        ("article", articles[index].article),
        ("title", written.title),
        ("summary", written.summary),
        ("keyphrases", "; ".join(written.keyphrases)),
    ):
        print(textwrap.fill(text, 100, initial_indent=f"{label:<12}", subsequent_indent=" " * 12))
    print(f"\nTry your own: .venv/bin/ringkas predict {RUN} article.txt")


if __name__ == "__main__":
    main()
