"""An experiment folder and a `results.json` that format version 1 wrote."""

import shutil
from pathlib import Path

import pytest

from ringkas.corpus import read_articles
from ringkas.eval import compare
from ringkas.jobs.experiments import processes
from tests.commands import finish, ringkas
from tests.experiments import in_this_process, results
from tests.forks import fork
from tests.made import read_lines

STORED = Path(__file__).parent / "experiment_v1"
# On an accelerator, devices that the experiment opened would be lost to its child processes.
_ALONE = """
from ringkas.cli.main import main
from ringkas.jobs.experiments import processes
from jax._src.xla_bridge import backends_are_initialized
processes.run_command = None
sys.exit(main() or backends_are_initialized())
"""


@pytest.fixture
def output(tmp_path):
    return shutil.copytree(STORED / "output", tmp_path / "output")


def command(output, *more):
    corpus, more = STORED / "corpus", ("--gin.Experiment.fitted_lead=False", *more)
    return "experiment", STORED / "summaries.gin", "--data", corpus, "--output", output, *more


def assert_holds(now, before, ignored=()):
    """Every old key is there with its value. A later release may add keys."""
    if isinstance(before, dict):
        for key in before.keys() - set(ignored):
            assert_holds(now[key], before[key], ignored)
    elif isinstance(before, list):
        for new, old in zip(now, before, strict=True):
            assert_holds(new, old, ignored)
    else:
        assert now == pytest.approx(before)


def test_its_run_is_found_and_predicts_anew_what_it_did(output, monkeypatch):
    monkeypatch.setattr(processes, "run_command", in_this_process)
    assert ringkas(*command(output, "--print-commands")) == ""
    ringkas(*command(output, "--collect"))
    now, before = results(output), results(STORED / "output")
    assert len(before["rows"]) == 3
    for new, old in zip(now["rows"], before["rows"], strict=True):
        assert new["predictions"] != old["predictions"]  # Other code wrote those.
        written = read_lines(output / new["predictions"])
        assert written == read_lines(STORED / "output" / old["predictions"]), old["name"]
    # The signature names the versions of libraries.
    assert_holds(now, before, ignored=["predictions", "signature"])
    assert "Training loss" in (output / "report.html").read_text(encoding="utf-8")

    finish(fork(*command(output), code=_ALONE))  # Now it needs no child process and no device.
    assert results(output) == now


def test_compare_gives_its_results_json_from_its_predictions():
    before = results(STORED / "output")
    systems = {
        row["name"]: read_articles(STORED / "output" / row["predictions"], require_body=False)
        for row in before["rows"]
    }
    now = compare(systems, read_articles(STORED / "corpus" / "test.jsonl"), resamples=200)
    assert_holds(now, before, ignored=["title", "run", "predictions", "signature"])
