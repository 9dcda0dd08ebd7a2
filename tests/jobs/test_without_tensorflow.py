import json

from tests.commands import finish, start
from tests.made import SHORT, read_lines

TENSORFLOW = ("tensorflow", "seqio", "tensorflow_datasets")

_LOOP = """
import numpy as np
from ringkas.checkpoints.run_folder import RunFolder
from ringkas.devices.partitioning import make_mesh
from ringkas.train.batches import Batches
from ringkas.train.loop import train_loop
from ringkas.train.optimizer import Optimizer
from ringkas.train.sampling import Examples
from ringkas.train.settings import Training
from ringkas.train.step import Trainer

like = RunFolder(sys.argv[1])
run = RunFolder.create(sys.argv[2], like.spec, like.record, like.vocabulary)
tokens, offsets = np.tile([5, 6, 7, 1], 8), np.arange(0, 33, 4)
batches = Batches([Examples(tokens, offsets, tokens, offsets)], like.vocabulary, 8, seed=0)
trainer = Trainer(like.record.config.build(), Optimizer(), Training(20), 20, make_mesh())
train_loop(trainer, trainer.initial_state({}), batches, run)
"""


def test_predict_and_score_need_no_tensorflow(learned, tmp_path):
    run, corpus = learned
    articles, output = corpus / "test.jsonl", tmp_path / "written.jsonl"
    command = "predict", run, articles, "--dtype=float32", "--output", output
    finish(start(*command, blocked=TENSORFLOW))
    assert [line["title"] for line in read_lines(output)] == [each["title"] for each in SHORT]
    blocked = (*TENSORFLOW, "jax")
    scores, _ = finish(start("score", output, "--references", articles, "--json", blocked=blocked))
    assert json.loads(scores)["summary/rougeL"] == 100
    assert "predict" in finish(start("--help", blocked=blocked))[0]


def test_the_training_loop_needs_no_tensorflow(learned, tmp_path):
    finish(start(learned[0], tmp_path, code=_LOOP, blocked=TENSORFLOW))
    first, *_, last = read_lines(tmp_path / "metrics.jsonl")
    assert last["loss"] < first["loss"] / 2
    assert (tmp_path / "checkpoint_20").is_dir()
