"""Makes a row's predictions, or reuses those that the experiment folder already holds."""

import json
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from etils import epath

from ringkas.checkpoints.weights import checkpoint_steps
from ringkas.corpus import Article, read_articles, write_articles
from ringkas.corpus.lines import read_aligned_lines
from ringkas.corpus.options import checked_options
from ringkas.errors import UserError
from ringkas.eval.decoding_trials import Judge
from ringkas.extract import extract
from ringkas.extract.methods import METHODS
from ringkas.jobs.experiments import processes
from ringkas.jobs.experiments.configuration import Configuration, Folders
from ringkas.jobs.experiments.definition import System
from ringkas.jobs.experiments.folder import ExperimentFolder, Run, is_stored, store
from ringkas.jobs.experiments.hashing import SOURCES, hash_articles, hash_json, hash_source
from ringkas.jobs.experiments.selection import Selection
from ringkas.metrics.plain_output import read_predictions
from ringkas.metrics.scoring import pair_by_id
from ringkas.migrations import older_run_bindings
from ringkas.release import code_digest
from ringkas.spec.model import DEFAULT_PROMPTS
from ringkas.tasks.catalogue import UNNAMED
from ringkas.tasks.corpora import Corpora

_logger = logging.getLogger(__name__)


class Predictions:
    def __init__(self, configuration: Configuration, folder: ExperimentFolder) -> None:
        self._configuration, self._folder = configuration, folder
        self._own_fields = configuration.data.own_fields()
        self.corpora = configuration.data.open_corpora().by_name
        self.articles = cache(lambda corpus, split: list(self.corpora[corpus].read(split)))
        self._opened = cache(lambda *named: Corpora(dict(named)))  # So each is hashed once.
        self.selection = Selection(configuration.experiment, self._own_fields)
        self._failures: dict[epath.Path, UserError] = {}

    def get(
        self, system: System, corpus: str, split: str, fields: Sequence[str], *, train: bool
    ) -> tuple[epath.Path, Run | None]:
        """Returns the file of predictions, and the run that wrote them, if there is one."""
        if system.method:
            path = self._extracted(system, corpus, split)
            if system.scored_as:
                written = read_articles(path, require_body=False)
                path = self._kept([_moved(each, system.scored_as) for each in written])
            return path, None
        if system.predictions:
            return self._kept(self.given(system, corpus, split)), None
        fields = [field for field in fields if field in (system.fields or fields)]
        if spec := self._configuration.recipe(system).job.data.catalogue.spec(system.task):
            fields = [field for field in fields if field in spec.targets]  # No others in the hash.
        inputs = self._folder.store_input(self._inputs(system, corpus, split, train))
        count = len(self.articles(corpus, split))
        if system.zero_shot:
            return self._zero_shot(system, inputs, count, fields), None
        run = self.run(system, train=train)
        dev = self._tuning_inputs(system, run, corpus, train) if system.tune_decoding else None
        return self._generated(run, system, inputs, count, fields, dev, train), run

    def given(self, system: System, corpus: str, split: str) -> list[Article]:
        """Returns the predictions in a row's file, in the articles' order. All must be there."""
        if not (file := system.files.get(corpus) or system.files.get(UNNAMED)):
            raise UserError("The row's 'predictions' name no file for this corpus.")
        articles = self.articles(corpus, split)
        if not system.lines:
            pairs = pair_by_id(read_predictions(file, self._own_fields), articles)
            return [prediction for prediction, _ in pairs]
        # As in `read_predictions`, the language is not used, and scoring splits the phrases.
        options = checked_options(
            "en", keyphrase_separator="\n", fields=self._own_fields, require_body=False
        )
        [lines] = read_aligned_lines([file], system.lines, options, count=len(articles))
        return [replace(x, id=article.id) for x, article in zip(lines, articles, strict=True)]

    def _kept(self, predictions: Sequence[Article]) -> epath.Path:
        """Stores predictions in the folder, which then holds all that its report rests on."""
        path = self._folder.extracted("predictions", hash_articles(predictions))
        store(path, len(predictions), lambda: write_articles(predictions, path))
        return path

    def _generated(
        self,
        run: Run,
        system: System,
        inputs: epath.Path,
        count: int,
        fields: Sequence[str],
        dev: epath.Path | None,
        train: bool,
    ) -> epath.Path:
        """Predicts with a run. Any `dev` holds the articles on which its decoding is tuned."""
        # They are kept inside the run, so that deleting the run deletes them.
        folder = run.path / "predictions"
        decoding = self._configuration.decoding(system)
        judge = vars(self._judge(system))
        tuning = dev and (dev.stem, judge)
        asked = hash_json(fields, system.withhold, decoding, run.metric, code_digest(), tuning)
        key = hash_json(inputs.stem, asked)
        if not checkpoint_steps(run.path):  # They may have been deleted to save space.
            written = list(folder.glob(f"{key}-*.jsonl"))
            if len(written) == 1 and is_stored(written[0], count):
                return written[0]
        if not run.is_finished():
            self._finish(run, train)
        checkpoint = run.checkpoint()
        # Orbax notes the time of writing there, so a step that is trained again differs.
        writer = hash_json(checkpoint.name, hash_source(str(checkpoint / "_CHECKPOINT_METADATA")))
        path = folder / f"{key}-{writer}.jsonl"

        in_child = partial(
            processes.predict_in_child,
            own_fields=run.recipe.job.data.own_fields(),
            model={"initial_checkpoint": str(checkpoint)},
            hardware=vars(run.recipe.job.hardware),
            fields=fields,
            withheld=system.withhold,
        )

        def predict() -> None:
            chosen = decoding
            if dev:  # Other rows share the run, so the winners are not stored in its checkpoint.
                if not (tuned := folder / f"decoding-{asked}-{writer}.json").exists():
                    in_child("tune", dev, tuned, decoding=decoding, judge=judge)
                chosen = json.loads(tuned.read_bytes())
            _logger.info("Predicting with %s.", checkpoint)
            in_child("generate", inputs, path, decoding=chosen)

        return _reused_or_made(path, count, predict)

    def _tuning_inputs(self, system: System, run: Run, corpus: str, train: bool) -> epath.Path:
        """Stores the dev articles that may choose a row's decoding, and returns their file.

        They are the corpus's own if it has any, as each corpus's texts have their own length.
        """
        places = self.selection.grid_places(system, run.recipe.job)
        places = {(name, code) for name, code in places if name == corpus} or places
        dev = (
            article
            for name, each in self.corpora.items()
            if "dev" in each.splits
            for article in self._inputs(system, name, "dev", train)
            if (name, article.language) in places
        )
        return self._folder.store_input([replace(x, id=str(i)) for i, x in enumerate(dev)])

    def _judge(self, system: System) -> Judge:
        table = self._configuration.experiment
        metrics = self.selection.scores(system)
        return Judge(metrics=metrics, convention=table.convention, stem_rouge=table.stem_rouge)

    def _finish(self, run: Run, train: bool) -> None:
        """Finishes a run. One that has failed is not tried again for another row."""
        if run.path in self._failures:
            raise self._failures[run.path]
        try:
            run.finish(train=train)
        except UserError as error:
            self._failures[run.path] = error
            raise

    def run(self, system: System, *, train: bool) -> Run:
        """Returns the system's run, untrained. `train` allows training its `keyphrases_from`."""
        stored = {
            name: self._stored(system, name, train) for name in self.corpora if system.retrain
        }
        if system.decoding_bindings:  # A folder may hold a run that was trained with them.
            own = self._judged_run(system.with_bindings(system.decoding_bindings), stored)
            if checkpoint_steps(own.path):
                return own
        return self._judged_run(system, stored)

    def _judged_run(self, system: System, stored: Folders) -> Run:
        """Returns a run whose checkpoint is picked by the table's score."""
        usual = self._planned(system, stored)
        if self._folder.older_runs:
            as_before = system.with_bindings(older_run_bindings(usual.recipe.job.data.lengths))
            older = self._planned(as_before, stored)
            if older.path.name in self._folder.older_runs:
                system, usual = as_before, older
        job = usual.recipe.job
        if not (bindings := self.selection.checkpoint_bindings(system, job)):
            return usual
        own = self._planned(system.with_bindings(bindings), stored)
        if checkpoint_steps(own.path) or not checkpoint_steps(usual.path):
            return own
        # A run that differs only in what picks its checkpoint may save training another.
        borrowed = replace(usual, metric=bindings.get("Training.best_metric"))
        if usual.path.name in self._folder.older_runs:
            return borrowed
        learns_alike = len(bindings) == 1 and borrowed.metric and not job.training.patience
        return borrowed if learns_alike and usual.is_finished() and borrowed.has_its_best() else own

    def _planned(self, system: System, stored: Folders) -> Run:
        recipe = self._configuration.recipe(system, stored)
        data = recipe.job.data
        corpora = self._opened(*data.open_corpora().by_name.items())
        fingerprint = corpora.fingerprint(data.used_corpora())
        key = hash_json(recipe.settings, recipe.sources, fingerprint)
        return Run(self._folder.run(system.task, key), recipe, fingerprint, data.has_dev())

    def _stored(self, system: System, corpus: str, train: bool) -> epath.Path:
        """Stores a corpus with predicted keyphrases to train on, and returns its folder."""
        present = self.corpora[corpus].splits
        splits = {x: self._inputs(system, corpus, x, train) for x in present if x != "test"}
        if corpus != UNNAMED and "test" in present:  # It keeps its duplicates out of the others.
            splits["test"] = self.articles(corpus, "test")
        return self._folder.store_corpus(splits)

    def _inputs(self, system: System, corpus: str, split: str, train: bool) -> list[Article]:
        """Returns a split's articles, with predicted keyphrases if the system asks for them."""
        articles = self.articles(corpus, split)
        if not (source := system.keyphrases_from):
            return articles
        path, _ = self.get(source, corpus, split, ["keyphrases"], train=train)
        predicted = [each.keyphrases for each in read_articles(path, require_body=False)]
        if None in predicted:
            raise UserError(
                f"{source.method} writes no keyphrases. Give 'keyphrases_from' a method that does."
            )
        return [replace(x, keyphrases=found) for x, found in zip(articles, predicted, strict=True)]

    def _zero_shot(
        self, system: System, inputs: epath.Path, count: int, fields: Sequence[str]
    ) -> epath.Path:
        recipe = self._configuration.recipe(system)
        job, spec = recipe.job, recipe.job.data.catalogue.spec(system.task)
        asking = {
            "fields": fields,
            "own_fields": job.data.own_fields(),
            "given": spec.given if spec else (),
            "marker_in_source": job.data.marker_in_source,
            "lengths": job.data.lengths,
            "decoding": self._configuration.decoding(system),
        }
        names = *SOURCES, "Model.trained_markers", "Hardware.dtype"
        weights = [recipe.settings.get(name) for name in names]
        prompts = DEFAULT_PROMPTS | dict(job.model.prompts)
        key = hash_json(inputs.stem, asking, weights, recipe.sources, prompts, code_digest())
        path = self._folder.extracted("zero_shot", key)

        def predict() -> None:
            model = vars(replace(job.model, config=None))
            hardware = vars(job.hardware)
            processes.predict_in_child(
                "generate", inputs, path, model=model, hardware=hardware, **asking
            )

        return _reused_or_made(path, count, predict)

    def _extracted(self, system: System, name: str, split: str) -> epath.Path:
        method, articles = METHODS[system.method], self.articles(name, split)
        corpus = self.corpora[name]
        # TF-IDF counts the scored articles if they include the train split, or if there is none.
        has_own_train = split != "all" and "train" in corpus.splits
        counts = method.takes("fit") and has_own_train and system.method != "lead"
        fitted_on = [name] if method.learns or counts else []
        encoder = self._configuration.experiment.encoder if method.takes("embed") else None
        options: dict[str, Any] = {
            "method": system.method,
            "top": system.top,
            "use_title": system.use_title,
        }
        if system.fit:
            options["lead_fields"] = system.lead_fields
            fitted_on = self.lead_corpora(name, system.lead_fields) or [name]
        fingerprint = [self._opened(*self.corpora.items()).fingerprints[x] for x in fitted_on]
        key = hash_json(
            options, hash_articles(articles), fingerprint, hash_source(encoder), code_digest()
        )
        path = self._folder.extracted(system.method, key)

        def predict() -> None:
            if encoder:
                inputs = self._folder.store_input(articles)
                processes.predict_in_child(
                    "embed", inputs, path, own_fields=self._own_fields, encoder=encoder, **options
                )
            else:
                fit = self._training_articles(fitted_on) if fitted_on else None
                # The corpus has removed any leaks, unless it was told to keep them.
                write_articles(extract(articles, fit=fit, keep_leaks=True, **options), path)

        return _reused_or_made(path, len(articles), predict)

    def lead_corpora(self, name: str, fields: Sequence[str]) -> list[str]:
        """Returns the corpora that fit a corpus's Lead: itself, or else all those that can."""

        def can_fit(corpus: str) -> bool:
            has_train = "train" in self.corpora[corpus].splits
            return has_train and has_gold(self._training_articles([corpus]), fields)

        return [name] if can_fit(name) else list(filter(can_fit, self.corpora))

    def _training_articles(self, corpora: Sequence[str]) -> Iterator[Article]:
        for name in corpora:
            yield from self.corpora[name].read("train")


def has_gold(articles: Iterable[Article], fields: Collection[str]) -> bool:
    return any(article.get(field) for article in articles for field in fields)


def _moved(prediction: Article, field: str) -> Article:
    """Returns a method's prediction with its summary or its keyphrases as another field."""
    value = prediction.keyphrases if prediction.summary is None else prediction.summary
    return Article(prediction.id, prediction.language).with_values({field: value})


def _reused_or_made(path: epath.Path, count: int, predict: Callable[[], None]) -> epath.Path:
    if not store(path, count, predict):
        _logger.info("Reusing %s.", path)
    return path
