"""The job that tunes a run's decoding on dev, and stores the winners in its checkpoint."""

from collections.abc import Sequence

from etils import epath

from ringkas.checkpoints.run_weights import RunWeights
from ringkas.checkpoints.tuned_decoding import TUNED_SETTINGS, write_tuned_decoding
from ringkas.checkpoints.weights import open_weights
from ringkas.corpus import Article
from ringkas.devices.hardware import Hardware
from ringkas.errors import UserError, require_number
from ringkas.eval.decoding_trials import MOST_ARTICLES, FieldTrials, Judge, try_decoding
from ringkas.eval.predictor import Predictor
from ringkas.jobs import gin_config, gin_jobs
from ringkas.jobs.data import Data
from ringkas.jobs.restart import lock_folder
from ringkas.storage_errors import storage_explained


@storage_explained()
def tune_decoding(
    checkpoint: epath.PathLike,
    data: Data | None = None,
    *,
    fields: Sequence[str] | None = None,
    articles: int = MOST_ARTICLES,
    hardware: Hardware | None = None,
) -> dict[str, FieldTrials]:
    """Returns each field's trials on at most this many of dev's `articles`.

    Without `data` it reads the run's `config.gin`, which replaces whatever gin had parsed.
    """
    require_number("--articles", articles, int, least=1)
    folder = _open_run(checkpoint).run.path
    with lock_folder(folder):  # Training would choose another best checkpoint, or delete this one.
        weights = _open_run(checkpoint)
        predictor = Predictor(weights, hardware=hardware)
        fields = predictor.checked_fields(fields)
        origin = weights.run.record.origin
        judge = Judge(
            most_articles=articles,
            convention=origin.get("Data.convention", Judge.convention),
            stem_rouge=origin.get("Data.stem_rouge", Judge.stem_rouge),
        )
        dev = _dev_articles(data or _own_data(folder), weights)
        results = try_decoding(predictor, weights, dev, fields, judge)
        if not results:
            raise UserError("There is nothing to tune, for the reasons above.")
        _store(weights, results)
    return results


def _open_run(checkpoint: epath.PathLike) -> RunWeights:
    weights = open_weights(checkpoint, ours=True)
    if not isinstance(weights, RunWeights):
        raise UserError(f"{checkpoint} is an export. Tune its run, and export that again.")
    return weights


def _own_data(folder: epath.Path) -> Data:
    if (file := folder / "config.gin").exists():
        gin_config.parse([str(file)], [], [])
        gin_config.drop_unset()
        if (data := gin_jobs.bound(Data)).folders:
            return data
    raise UserError(f"{folder} does not say where its corpus is. Name that with --data.")


def _dev_articles(data: Data, weights: RunWeights) -> list[Article]:
    """Reads the dev splits, without what the run has held out."""
    spec = weights.spec
    names = data.used_corpora() if data.task else data.folders
    corpora = [data.corpus(name) for name in names if name not in spec.held_out_corpora]
    if not (with_dev := [corpus for corpus in corpora if "dev" in corpus.splits]):
        raise UserError(
            "Decoding is tuned on dev, which the corpus lacks. Give --data one with it."
        )
    articles = (article for corpus in with_dev for article in corpus.read("dev"))
    return [each for each in articles if each.language not in spec.held_out_languages]


def _store(weights: RunWeights, results: dict[str, FieldTrials]) -> None:
    """Stores the winners, and keeps what an earlier tuning chose for the other fields."""
    winners = {field: x.winner.settings for field, x in results.items() if x.winner}
    if not winners:
        return
    if weights.step not in weights.run.steps():  # A bucket has no lock.
        raise UserError(f"{weights.location} was deleted meanwhile. Tune once training has ended.")
    earlier = {
        field: {name: getattr(how, name) for name in TUNED_SETTINGS}
        for field, how in weights.spec.decoding.items()
        if how != weights.untuned_spec.decoding[field]
    }
    write_tuned_decoding(weights.run.checkpoint(weights.step), earlier | winners)
