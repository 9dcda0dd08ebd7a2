"""A CTranslate2 export in place of its run. `test_families.py` has the other families."""

import json
import shutil
from pathlib import Path

import pytest

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.corpus import Article
from ringkas.devices.hardware import Hardware
from ringkas.errors import UserError
from ringkas.eval import Predictor
from tests.commands import finish, predict, refusal, ringkas, start
from tests.made import SHORT, read_lines, sample_articles, write_lines

STORED = Path(__file__).parents[1] / "jobs" / "run_v2"


def lines(output):
    return [json.loads(line) for line in output.splitlines()]


def test_it_predicts_as_its_run_does_without_jax(learned, int8, tmp_path):
    long = {
        "id": "long",
        "language": "en",
        "article": SHORT[0]["article"] + " " * 99 + "[TITLE]" * 99,
    }
    file = write_lines(tmp_path / "in.jsonl", [*SHORT, {"id": "empty", "article": " "}, long])
    output, said = finish(start("predict", int8, file, blocked=["jax", "flax", "torch"]))
    assert lines(output)[:5] == predict(learned[0], file)[:5]
    assert "1 sources of 6 articles were truncated" in said


def test_its_scores_are_close_to_the_runs(learned, int8):
    file, options = learned[1] / "test.jsonl", ("--scores", "--alternatives=2", "--fields=summary")
    pairs = zip(
        lines(ringkas("predict", int8, file, *options)),
        predict(learned[0], file, *options),
        strict=True,
    )
    for ours, run in pairs:
        assert ours["scores"] == pytest.approx(run["scores"], rel=0.1)
        assert len(ours["alternatives"]["summary"]) == 2


def test_hardware_that_it_cannot_honour_is_refused_by_name(learned, int8):
    said = refusal("predict", int8, learned[1] / "test.jsonl", "--dtype=float32")
    assert "cannot honour dtype=float32" in said
    with pytest.raises(UserError, match="fully_sharded=False"):
        Predictor(int8, hardware=Hardware(fully_sharded=False))
    Predictor(int8, hardware=Hardware(decode_batch_size=2))
    with pytest.raises(UserError, match="decode_batch_size must be"):
        Predictor(int8, hardware={"decode_batch_size": 0}).warm_up()


def test_an_export_keeps_its_runs_limits_and_sampling(learned, tmp_path):
    run = RunFolder(shutil.copytree(learned[0], tmp_path / "run"))
    changes = {"title": {"top_k": 2, "temperature": 0.1}, "summary": {"max_words": 1}}
    run.write(run.record, run.spec.with_decoding(changes))
    ringkas("export", run.path, tmp_path / "int8", "--format=ctranslate2")
    (found,) = Predictor(tmp_path / "int8").predict([Article("1", "en", SHORT[0]["article"])])
    assert (found.title, found.summary) == ("Storm", "Bridge")


def test_an_articles_scores_do_not_depend_on_its_neighbours_to_the_last_bit(int8):
    predictor = Predictor(int8, decoding={"title": {"alternatives": 3, "max_chars": 4}})
    texts = [each.article[:size] for each in sample_articles("test") for size in (23, 40, 99)]
    articles = [Article("1", "en", text) for text in texts[:12]]
    alone = [next(predictor.predict([each], scores=True)) for each in articles]
    assert list(predictor.predict(articles, scores=True)) == alone


def test_min_length_counts_the_tokens_after_the_marker(int8):
    article = Article("1", "en", SHORT[0]["article"])
    for least, same in ((5, True), (6, False)):
        (found,) = Predictor(int8, decoding={"title": {"min_length": least}}).predict([article])
        assert (found.title == "Storm") == same


@pytest.mark.parametrize("name", ["model.bin", "shared_vocabulary.json", "ringkas.json"])
def test_damage_is_refused(learned, int8, tmp_path, name):
    folder = shutil.copytree(int8, tmp_path / "copy")
    (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    assert "damaged" in refusal("predict", folder, learned[1] / "test.jsonl")


def test_an_export_of_format_version_1_predicts_what_it_did():
    written = ringkas("predict", STORED / "int8", STORED.with_name("run_v1") / "corpus/train.jsonl")
    assert lines(written) == read_lines(STORED / "predictions.jsonl")


def test_a_cpu_without_vnni_writes_the_same(tmp_path, monkeypatch):
    """With plain int8 weights its sums overflow, and "Bridge shut" becomes "Bridge shod"."""
    ringkas("export", STORED / "run", tmp_path, "--format=ctranslate2")
    for name in ("MKL_ENABLE_INSTRUCTIONS", "ONEDNN_MAX_CPU_ISA"):
        monkeypatch.setenv(name, "AVX2")
    process = start("predict", tmp_path, STORED.with_name("run_v1") / "corpus/train.jsonl")
    assert lines(finish(process)[0]) == read_lines(STORED / "predictions.jsonl")


def test_a_command_that_needs_the_full_install_says_so(learned):
    process = start("predict", learned[0], learned[1] / "test.jsonl", blocked=["jax"])
    assert "needs jax, which the small install leaves out" in finish(process, 2)[1]
