"""What may choose a row's checkpoint and its grid's winner: which score, on which dev articles."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from ringkas.corpus import TARGET_FIELDS, Corpus
from ringkas.jobs.experiments.definition import Experiment, System
from ringkas.jobs.job import Job
from ringkas.tasks.catalogue import EVERY_LANGUAGE, TaskSpec, drawn_specs
from ringkas.tasks.structured import has_field
from ringkas.text import LANGUAGES
from ringkas.train.settings import Training

_Kind = tuple[str, frozenset[str]]  # An article's language, and the fields that it has.


class Selection:
    def __init__(self, experiment: Experiment) -> None:
        self._scoring = experiment.scoring()
        self._kinds = cache(_kinds_of_article)

    def scores(self, system: System) -> list[str]:
        """Returns the scores that may judge a system, the preferred one first."""
        if system.score:
            return [system.score]
        # A ceiling is the same for every checkpoint.
        return [key for key in self._scoring.scores if not key.endswith("ceiling")]

    def checkpoint_bindings(self, system: System, job: Job) -> dict[str, Any]:
        """Returns the bindings that make a run pick its checkpoint by the table's score.

        There are none where it would do so anyway, so that such a run is shared between tables.
        """
        training = job.training
        if training.best_metric or not _has_a_choice(job):
            return {}
        usual = _usual_metric(job)
        metrics = [_recipes_own(key, training) for key in self.scores(system)]
        if metrics and metrics[0] != usual:  # Only then is the corpus read.
            judged = self._judged_languages(job)
            metrics = [key for key in metrics if _field(key) in judged]
        if not (metric := next(iter(metrics), usual)):
            return {}
        bindings: dict[str, Any] = {} if metric == usual else {"Training.best_metric": metric}
        if metric.endswith(("/focus", "/coverage")):
            bindings["Data.focus_coverage"] = True
        elif _field(metric) == "keyphrases":
            if self._scoring.convention != job.data.convention:
                bindings["Data.convention"] = self._scoring.convention
        elif self._scoring.stem_rouge != job.data.stem_rouge:
            bindings["Data.stem_rouge"] = self._scoring.stem_rouge
        return bindings

    def grid_languages(self, system: System, job: Job) -> set[str]:
        """Returns the languages whose dev articles may choose among a grid's points."""
        corpus = job.data.corpus()
        if system.is_trained and _specs(job, self._languages(corpus, "train")):
            judged = self._judged_languages(job)
            fields = [*map(_field, self.scores(system)), *TARGET_FIELDS]
            return next((judged[field] for field in fields if field in judged), set())
        # Nothing is trained, or only the user's own code knows the mixture's tasks.
        languages = self._languages(corpus, "train" if system.is_trained else "dev")
        return languages - set(job.data.held_out())

    def _judged_languages(self, job: Job) -> dict[str, set[str]]:
        """Returns, by field, the languages in which the run learns it and dev has it."""
        corpus, held_out = job.data.corpus(), job.data.held_out()
        on_dev = {(code, field) for code, fields in self._kinds(corpus, "dev") for field in fields}
        judged: dict[str, set[str]] = {}
        for spec in _specs(job, self._languages(corpus, "train")):
            for language, fields in self._kinds(corpus, "train"):
                is_read = spec.part in (EVERY_LANGUAGE, language) and spec.can_use(fields)
                if not is_read or language in held_out:
                    continue
                for field in fields.intersection(_weighted_targets(spec, job.training)):
                    if (language, field) in on_dev:
                        judged.setdefault(field, set()).add(language)
        return judged

    def _languages(self, corpus: Corpus, split: str) -> set[str]:
        return {language for language, _ in self._kinds(corpus, split)}


def _kinds_of_article(corpus: Corpus, split: str) -> set[_Kind]:
    names = "article", *TARGET_FIELDS
    return {
        (article.language, frozenset(name for name in names if has_field(article, name)))
        for article in corpus.read(split)
    }


def _has_a_choice(job: Job) -> bool:
    """Whether the run may evaluate more than one checkpoint."""
    period, steps = job.training.eval_period, job.training.steps
    if not period or "dev" not in job.data.corpus().splits:
        return False
    return steps is None or steps > period


def _usual_metric(job: Job) -> str | None:
    """Returns the metric that `train` would choose, or None if a mixture's rates decide it."""
    specs = _specs(job, set())
    firsts = {field for spec in specs for field in _weighted_targets(spec, job.training)[:1]}
    return job.training.usual_metric(firsts.pop()) if len(firsts) == 1 else None


def _recipes_own(key: str, training: Training) -> str:
    """Returns `key`, unless the user or a paper's recipe has said what judges keyphrases."""
    is_set = training.keyphrase_metric != Training.keyphrase_metric
    return training.usual_metric("keyphrases") if is_set and _field(key) == "keyphrases" else key


def _specs(job: Job, languages: set[str]) -> list[TaskSpec]:
    """Returns our tasks that the run draws from. With no `languages`, MAKED's 20 are assumed."""
    return drawn_specs(str(job.data.task), job.data.mixtures, languages or LANGUAGES)


def _weighted_targets(spec: TaskSpec, training: Training) -> Sequence[str]:
    if len(spec.targets) < 2:
        return spec.targets
    return [field for field in spec.targets if training.loss_weights.get(field, 1) > 0]


def _field(key: str) -> str:
    return key.partition("/")[0]
