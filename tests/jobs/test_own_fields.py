"""Fields and tasks of one's own, from a gin file to every way of predicting."""

import json

import jax
import numpy as np
import pytest

from ringkas.checkpoints.weights import open_weights
from ringkas.corpus import read_articles
from ringkas.errors import UserError
from ringkas.jobs import Data, Model
from ringkas.jobs.experiments import processes
from ringkas.jobs.new_run import NewRun
from ringkas.tasks.formats import choose_format
from tests.commands import BY_HEART, on_split, predict, refusal, ringkas, train, training
from tests.experiments import TINY, definition, in_this_process, results
from tests.made import SHORT, read_lines, short_corpus
from tests.servers import served

FIELDS = {"section": "text", "people": "phrases", "place": "text"}
TASKS = {"desk": {"inputs": ["section", "article"], "targets": ["title", "people", "place"]}}
FLAGS = f"--gin.FIELDS={FIELDS}", f"--gin.TASKS={TASKS}"
# The first two have one body, so only the section tells them apart.
RECORDS = [
    SHORT[body]
    | {"id": str(i), "section": section, "title": title, "people": people, "place": place}
    for i, (body, section, title, people, place) in enumerate(
        [
            (0, "town", "Storm", ["Ida", "Bo"], "Oslo"),
            (0, "BIZ", "Delay", ["Cy"], "Lima"),
            (1, "town", "Pedas", ["Sari", "Eko"], "Bali"),
            (2, "arts", "Gold", ["Uma"], "Rome"),
        ]
    )
]
EXPECTED = [
    {key: x[key] for key in ("id", "language", "title", "people", "place")} for x in RECORDS
]


@pytest.fixture(scope="module")
def own(once):
    def make(folder):
        corpus = short_corpus(folder / "corpus", RECORDS)
        flags = "--gin.EVAL_PERIOD=200", "--gin.people/Decoding.beam_size=2"
        train(folder / "run", corpus, "desk", *FLAGS, *BY_HEART, *flags)
        ringkas("export", folder / "run", folder / "int8", "--format=ctranslate2")

    return once("own_fields", make)


def test_a_run_learns_them_by_heart(own):
    assert predict(own / "run", own / "corpus/test.jsonl") == EXPECTED
    assert open_weights(own / "run").spec.decoding["people"].beam_size == 2
    (scores,) = read_lines(own / "run/inference_eval/desk-metrics.jsonl")
    assert scores["people/f1@m"] == scores["place/rouge1"] == scores["title/rouge1"] == 100
    last = read_lines(own / "run/metrics.jsonl")[-1]
    summed = sum(last[f"loss/{field}"] for field in TASKS["desk"]["targets"])
    assert last["loss"] == pytest.approx(summed, rel=1e-4)


def test_its_int8_export_writes_them_and_keeps_a_limit(own):
    command = "predict", own / "int8", own / "corpus/test.jsonl"
    assert list(map(json.loads, ringkas(*command).splitlines())) == EXPECTED
    first = json.loads(ringkas(*command, "--fields=people", "--max-words=people=1").splitlines()[0])
    assert len(first["people"]) == 1 and "title" not in first
    assert "Did you mean 'people'" in refusal(*command, "--fields=peple")


def test_the_server_writes_them(own):
    articles = [{key: x[key] for key in ("id", "language", "article", "section")} for x in RECORDS]
    with served(own / "int8") as client:
        assert client.get("/healthz").json()["fields"] == ["title", "people", "place"]
        assert (
            client.post("/v1/predict", json={"articles": articles}).json()["predictions"]
            == EXPECTED
        )
        refused = client.post("/v1/predict", json={"articles": articles, "max_chars": {"plase": 9}})
    assert refused.status_code == 422 and "Did you mean 'place'" in refused.json()["detail"]


def test_an_export_to_transformers_keeps_them(own, tmp_path):
    ringkas("export", own / "run", tmp_path / "hf")
    assert "`[SECTION] The section [ARTICLE] The body.`" in (tmp_path / "hf/README.md").read_text()
    exported, run = open_weights(tmp_path / "hf"), open_weights(own / "run")
    assert exported.has_markers
    assert exported.vocabulary.target_marker_ids == run.vocabulary.target_marker_ids


def test_an_experiment_scores_them(own, tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "run_command", in_this_process)
    rows = [{"method": "rake", "scored_as": "people"}, {"task": "desk", "zero_shot": True}]
    file = definition(tmp_path / "mine.gin", rows, "Experiment.scores = ['people/f1@m']")
    flags = *TINY, *FLAGS, f"--gin.INITIAL_CHECKPOINT_PATH={own / 'run'}"
    ringkas("experiment", file, "--data", own / "corpus", "--output", tmp_path / "out", *flags)
    assert [row["scores"]["people/f1@m"] for row in results(tmp_path / "out")["rows"]] == [0, 100]


def embedding(config, params, vocabulary, field):
    (matrix,) = jax.tree.leaves(config.select(params, "embeddings"))
    return matrix[vocabulary.target_marker_ids[field]]


def test_a_run_that_starts_from_it_keeps_the_markers_that_both_have(own):
    data = Data(
        "lipkey_title",
        own / "corpus",
        fields={"place": "text", "area": "text"},
        columns={"area": "section"},
    )
    start, weights = NewRun(Model(str(own / "run")), data), open_weights(own / "run")
    config, _, params = start.load_weights()
    before = embedding(*weights.read(), weights.vocabulary, "place")
    np.testing.assert_array_equal(embedding(config, params, start.vocabulary, "place"), before)


def test_trimming_and_added_pieces_keep_their_text_and_their_markers(tmp_path):
    records = [RECORDS[0] | {"people": ["Peña", "Wittgenstein"]}]
    data = Data("desk", short_corpus(tmp_path, records), fields=FIELDS, tasks=TASKS)
    start = NewRun(Model("google/flan-t5-small", trim_vocabulary=True), data)
    whole, trimmed = open_weights("google/flan-t5-small"), start.vocabulary
    assert trimmed.size < 2000 and trimmed.round_trips("Peña")
    assert len(trimmed.encode("Wittgenstein")) == len(whole.vocabulary.encode("Wittgenstein"))
    config, _, params = start.load_weights()
    (rows,) = jax.tree.leaves(config.select(whole.read()[1], "embeddings"))
    expected = rows[whole.vocabulary.encode("people")].mean(0)
    np.testing.assert_array_equal(embedding(config, params, trimmed, "people"), expected)


def test_weights_without_markers_are_asked_by_a_prompt(own):
    weights = Model("google/flan-t5-small", prompts={"people": "Who? {article}"}).open_untrained(
        FIELDS
    )
    article = next(read_articles(own / "corpus/test.jsonl", fields=FIELDS))
    format = choose_format(False, weights.spec.prompts)
    shown = format.show_source(article, ["section"], "people")
    assert shown == "Who? Section: town\nRain shut the old bridge."
    assert format.decode(weights.vocabulary.encode("Ida, Bo"), "people", weights.vocabulary) == (
        "Ida",
        "Bo",
    )
    assert "the place of" in weights.spec.prompts["place"]


def test_a_field_that_no_article_or_no_model_has_is_refused(own, learned, tmp_path):
    flag = "--gin.FIELDS={'secton': 'text'}"
    assert "Did you mean 'section'" in refusal(
        *training(tmp_path, own / "corpus", "lipkey_title", flag)
    )
    flags = *FLAGS, f"--gin.DATA_DIR={own / 'corpus'}", "--gin.MIXTURE_OR_TASK_NAME=desk"
    assert "not among the model's FIELDS" in refusal(
        *on_split("eval", learned[0], tmp_path, *flags)
    )


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ({"a": {"targets": ["peple"]}}, "Did you mean 'people'"),
        ({"a": {"target": ["people"]}}, "Did you mean 'targets'"),
        ({"a": {"targets": "people"}}, "must be like"),
        ({"a": {"inputs": ["title"], "targets": ["people"]}}, "needs 'article'"),
        ({"a": {"inputs": ["title", "article"], "targets": ["title"]}}, "twice"),
        ({"lipkey_title": {"targets": ["title"]}}, "cannot be named"),
    ],
)
def test_a_mistake_in_a_task_is_refused(tasks, message):
    with pytest.raises(UserError, match=message):
        Data(fields=FIELDS, tasks=tasks)
