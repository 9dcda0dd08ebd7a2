import shutil

import jax
import numpy as np
import pytest

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.corpus import Article
from ringkas.decoding.engine import Engine
from ringkas.decoding.generator import Request, Target
from ringkas.decoding.scheduler import Scheduler
from ringkas.devices.hardware import Hardware
from ringkas.devices.partitioning import make_mesh
from ringkas.eval import Predictor
from ringkas.eval.writer import Writer
from ringkas.jobs import Data, evaluate
from ringkas.spec.decoding import Decoding
from tests.commands import predict, refusal
from tests.made import SHORT, write_lines

TARGETS = [{key: value for key, value in each.items() if key != "article"} for each in SHORT]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_moved_run_writes_every_field_that_it_learned(learned, tmp_path, dtype):
    run = shutil.copytree(learned[0], tmp_path / "moved")
    bodies = [{key: each[key] for key in ("id", "language", "article")} for each in SHORT]
    assert predict(run, write_lines(tmp_path / "new.jsonl", bodies), "--dtype", dtype) == TARGETS


def test_fields_can_be_chosen(learned):
    run, corpus = learned
    first = predict(run, corpus / "test.jsonl", "--fields", "Title")[0]
    assert first == {"id": "0", "language": "en", "title": "Storm"}
    assert "Did you mean 'title'" in refusal(
        "predict", run, corpus / "test.jsonl", "--fields=titel"
    )


def test_no_article_is_dropped_and_none_depends_on_its_neighbours(learned, caplog):
    bodies = ["", *(each["article"] for each in SHORT), "Long. " * 9000, " "] * 3
    articles = [Article(str(i), "en", body) for i, body in enumerate(bodies)]
    predictor = Predictor(learned[0], hardware=Hardware("float32", decode_batch_size=4))
    written = list(predictor.predict(articles, ["title"]))
    assert [each.id for each in written] == [each.id for each in articles]
    titles = [each.title for each in written]
    assert titles == ["", *(each["title"] for each in SHORT), titles[5], ""] * 3
    assert "3 sources of 21 articles were truncated" in caplog.text


def test_an_evaluation_reads_each_article_once_for_all_checkpoints(learned, tmp_path, monkeypatch):
    read, order = [], Writer.order

    def noting(self, article, *more):
        read.append(article.article)
        return order(self, article, *more)

    monkeypatch.setattr(Writer, "order", noting)
    data, hardware = Data("lipkey_title", learned[1]), Hardware("float32")
    scores = evaluate(learned[0], data, tmp_path, hardware=hardware, all_checkpoints=True)
    assert sorted(read) == sorted(each["article"] for each in SHORT)
    assert "checkpoint_100" in scores and scores["checkpoint_200"]["title/rouge1"] == 100


def test_a_model_that_favours_markers_and_padding_still_writes_only_text(learned):
    run = RunFolder(learned[0])
    vocabulary = run.vocabulary
    params = jax.tree.map(np.array, run.restore_params(run.best_step(), make_mesh()))
    forbidden = [vocabulary.pad_id, vocabulary.unknown_id, *range(vocabulary.first_marker_id, 264)]
    # Whichever way the decoder's output points, some of these logits are huge.
    kernel = params["decoder"]["logits_dense"]["kernel"]
    kernel[:, forbidden] = np.random.default_rng(0).normal(0, 99, (len(kernel), len(forbidden)))
    engine = Engine(run.spec, run.record.config, vocabulary, params, Hardware("float32"))
    fields = "title", "keyphrases"
    targets = [Target(x, vocabulary.target_prefix(x, "en"), Decoding()) for x in fields]
    requests = [Request(vocabulary.encode(each["article"]), targets) for each in SHORT]
    rows = Scheduler(engine).generate(requests)
    titles, keyphrases = ({token for row in rows for token in row[i][0].tokens} for i in (0, 1))
    assert titles.isdisjoint(forbidden)
    assert keyphrases.intersection(forbidden) == {vocabulary.marker_id("<sep>")}
