import pytest

from tests.commands import finish, start, train, training
from tests.made import read_lines


@pytest.mark.parametrize("optimizer", ["adam", "adafactor"])
def test_eight_devices_give_one_devices_losses_and_scores(learned, tmp_path, optimizer):
    job = (
        learned[1],
        "lipkey_multitask_summary_title",
        f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}",
        f"--gin.Optimizer.name={optimizer}",
        "--gin.BATCH_SIZE=8",
        "--gin.NUM_MICROBATCHES=2",
        "--gin.DROPOUT_RATE=0.3",
        "--gin.TRAIN_STEPS=3",
        "--gin.Training.log_period=1",
        f"--gin.EVAL_PERIOD={3 if optimizer == 'adam' else 0}",
    )
    sharded = start(*training(tmp_path / "8", *job, "--gin.NUM_PARTITIONS=2"), devices=8)
    train(tmp_path / "1", *job)
    assert "4 data x 2 model" in finish(sharded)[1]
    one, eight = ([x["loss"] for x in read_lines(tmp_path / n / "metrics.jsonl")] for n in "18")
    assert eight == pytest.approx(one, rel=1e-4)
    for scores in (tmp_path / "1").glob("inference_eval/*.jsonl"):
        assert read_lines(tmp_path / "8" / "inference_eval" / scores.name) == read_lines(scores)
