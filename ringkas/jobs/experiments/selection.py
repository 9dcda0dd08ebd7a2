"""What may choose a row's checkpoint and its grid's winner: which score, on which dev articles."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from ringkas.corpus import TARGET_FIELDS, Corpus
from ringkas.corpus.article import Fields
from ringkas.jobs.experiments.definition import Experiment, System
from ringkas.jobs.job import Job
from ringkas.metrics.scoring import scored_field
from ringkas.tasks.catalogue import EVERY_LANGUAGE, UNNAMED, TaskSpec, full_name
from ringkas.tasks.structured import has_field
from ringkas.text import LANGUAGES
from ringkas.train.settings import Training

_Kind = tuple[str, frozenset[str]]  # An article's language, and the fields that it has.
Place = tuple[str, str]  # A corpus, and a language in it.


class Selection:
    def __init__(self, experiment: Experiment, own_fields: Fields) -> None:
        self._scoring, self._scored_corpora = experiment.scoring(own_fields), experiment.corpora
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
        metrics = [_recipes_own(key, job) for key in self.scores(system)]
        if metrics and metrics[0] != usual:  # Only then is the corpus read.
            judged = self._judged(job)
            metrics = [key for key in metrics if scored_field(key) in judged]
        if not (metric := next(iter(metrics), usual)):
            return {}
        named = full_name(self._deciding_corpus(job, scored_field(metric)), metric)
        bindings: dict[str, Any] = {} if named == usual else {"Training.best_metric": named}
        if metric.endswith(("/focus", "/coverage")):
            bindings["Data.focus_coverage"] = True
        elif job.data.is_list(scored_field(metric)):
            if self._scoring.convention != job.data.convention:
                bindings["Data.convention"] = self._scoring.convention
        elif self._scoring.stem_rouge != job.data.stem_rouge:
            bindings["Data.stem_rouge"] = self._scoring.stem_rouge
        return bindings

    def grid_places(self, system: System, job: Job) -> set[Place]:
        """Returns the places whose dev articles may choose among a grid's points."""
        trained = self._places(job, "train")
        if system.is_trained and _specs(job, {language for _, language in trained}):
            judged = self._judged(job)
            fields = [*map(scored_field, self.scores(system)), *judged]
            return next((judged[field] for field in fields if field in judged), set())
        # Nothing is trained, or only the user's own code knows the mixture's tasks.
        places = trained if system.is_trained else self._places(job, "dev")
        corpora, languages = job.data.held_out_corpora(), job.data.held_out()
        return {
            (name, code) for name, code in places if name not in corpora and code not in languages
        }

    def _deciding_corpus(self, job: Job, field: str) -> str:
        """Returns the one corpus that the table scores, if the run is judged on others too."""
        if not self._scored_corpora:
            return UNNAMED
        judges = {name for name, _ in self._judged(job).get(field, ())}
        scored = judges.intersection(self._scored_corpora)
        return scored.pop() if len(scored) == 1 and len(judges) > 1 else UNNAMED

    def _judged(self, job: Job) -> dict[str, set[Place]]:
        """Returns, by field and ours first, the places where the run learns it and dev has it."""
        corpora, held_out = job.data.open_corpora().by_name, job.data.held_out()
        judged: dict[str, set[Place]] = {field: set() for field in TARGET_FIELDS}
        for spec in _specs(job, {language for _, language in self._places(job, "train")}):
            corpus = corpora[spec.corpus]
            on_dev = {(code, x) for code, fields in self._kinds(corpus, "dev") for x in fields}
            for language, fields in self._kinds(corpus, "train"):
                is_read = spec.part in (EVERY_LANGUAGE, language) and spec.can_use(fields)
                if not is_read or language in held_out:
                    continue
                for field in _weighted_targets(spec, job.training):
                    if field in fields and (language, field) in on_dev:
                        judged.setdefault(field, set()).add((spec.corpus, language))
        return {field: places for field, places in judged.items() if places}

    def _places(self, job: Job, split: str) -> set[Place]:
        corpora = job.data.open_corpora().by_name
        return {(name, code) for name in corpora for code, _ in self._kinds(corpora[name], split)}


def _kinds_of_article(corpus: Corpus, split: str) -> set[_Kind]:
    names = "article", *TARGET_FIELDS, *corpus.extra
    return {
        (article.language, frozenset(name for name in names if has_field(article, name)))
        for article in (corpus.read(split) if split in corpus.splits else ())
    }


def _has_a_choice(job: Job) -> bool:
    """Whether the run may evaluate more than one checkpoint."""
    period, steps = job.training.eval_period, job.training.steps
    if not period or not job.data.has_dev():
        return False
    return steps is None or steps > period


def _usual_metric(job: Job) -> str | None:
    """Returns the metric that `train` would choose, or None if a mixture's rates decide it."""
    specs = _specs(job, set())
    firsts = {field for spec in specs for field in _weighted_targets(spec, job.training)[:1]}
    if len(firsts) != 1:
        return None
    (field,) = firsts
    return job.training.usual_metric(field, job.data.is_list(field))


def _recipes_own(key: str, job: Job) -> str:
    """Returns `key`, unless the user or a paper's recipe has said what judges keyphrases."""
    is_set = job.training.keyphrase_metric != Training.keyphrase_metric
    if is_set and job.data.is_list(field := scored_field(key)):
        return job.training.usual_metric(field, is_list=True)
    return key


def _specs(job: Job, languages: set[str]) -> list[TaskSpec]:
    """Returns our tasks that the run draws from. With no `languages`, MAKED's 20 are assumed."""
    return job.data.trained_specs(languages or LANGUAGES)


def _weighted_targets(spec: TaskSpec, training: Training) -> Sequence[str]:
    if len(spec.targets) < 2:
        return spec.targets
    return [field for field in spec.targets if training.loss_weights.get(field, 1) > 0]
