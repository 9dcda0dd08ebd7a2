"""Puts tasks and mixtures into SeqIO's registries, and selects those that a job can use."""

import collections
import functools
import logging
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import seqio
from etils import epath

from ringkas.corpus import SPLIT_NAMES, TARGET_FIELDS, Corpus
from ringkas.errors import UserError, unknown_name
from ringkas.mixture_weights import Weight, idle_step, peak
from ringkas.tasks.catalogue import (
    DEFAULT_TEMPERATURE,
    LINKED,
    UNNAMED,
    Catalogue,
    TaskTable,
    full_name,
    mixture_members,
    single_target_names,
)
from ringkas.tasks.formats import Format
from ringkas.tasks.seqio_mixtures import JobMixture, WeightedMixture, corpus_rate, size_rate
from ringkas.tasks.seqio_task import (
    WHOLE_TRAIN,
    ArticleSource,
    ArticleTask,
    CorpusTask,
    article_source,
    target_fields,
)
from ringkas.tasks.seqio_vocabulary import as_seqio
from ringkas.tasks.span_corruption import SpanCorruptionTask
from ringkas.tasks.tfds_corpus import PreparedCorpus
from ringkas.vocabulary.base import Vocabulary

_logger = logging.getLogger(__name__)


def register(
    corpora: Mapping[str, Corpus],
    vocabulary: Any,
    format: Format,
    *,
    tasks: TaskTable | None = None,
    tfds_data_dir: epath.PathLike | None = None,
    temperature: float = DEFAULT_TEMPERATURE,
    held_out_corpora: Collection[str] = (),
    scoring: Mapping[str, Any] | None = None,
) -> None:
    """Registers our tasks and mixtures and `tasks` on each corpus, in place of an earlier job's.

    `scoring` holds options of `score_articles`.
    """
    for registry in (seqio.TaskRegistry, seqio.MixtureRegistry):
        for name in list(registry.names()):
            if isinstance(registry.get(name), CorpusTask | JobMixture):
                registry.remove(name)
    ours, theirs = as_seqio(vocabulary)
    feature = seqio.Feature(theirs, add_eos=True)
    by_bare_name: dict[str, list[seqio.Task | seqio.Mixture]] = collections.defaultdict(list)
    for label, corpus in corpora.items():
        prepared = PreparedCorpus(corpus, tfds_data_dir)
        for bare, spec in Catalogue(tasks or {}).specs(prepared.languages).items():
            name = full_name(label, bare)
            source = ArticleSource(prepared, replace(spec, corpus=label))
            if spec.targets:
                task = ArticleTask(name, source, ours, feature, format, scoring)
            else:
                task = SpanCorruptionTask(name, source, ours, feature)
            by_bare_name[bare].append(_add(task))
        for bare, members in mixture_members(prepared.languages).items():
            rate = functools.partial(size_rate, 1 / temperature if bare.startswith("maked") else 1)
            names = [full_name(label, member) for member in members]
            by_bare_name[bare].append(_add(JobMixture(full_name(label, bare), names, rate)))
    if UNNAMED in corpora:
        return
    for bare, providers in by_bare_name.items():
        rated = [
            (task, functools.partial(corpus_rate, 1 / temperature, held_out_corpora, provider))
            for provider in providers
            for task in seqio.get_subtasks(provider)
        ]
        _add(JobMixture(bare, rated))


def register_mixture(name: str, weights: Mapping[str, Weight]) -> None:
    """Registers a mixture that draws from tasks and mixtures in proportion to `weights`."""
    if name in seqio.TaskRegistry.names():
        raise UserError(f"{name!r} is already a task or mixture. Give your mixture another name.")
    _add(WeightedMixture(name, {find(member): weight for member, weight in weights.items()}))


def _add(provider: seqio.Task | seqio.Mixture) -> seqio.Task | seqio.Mixture:
    registry = seqio.TaskRegistry if isinstance(provider, seqio.Task) else seqio.MixtureRegistry
    registry.remove(provider.name)
    registry.add_provider(provider.name, provider)
    return provider


def find(name: str) -> seqio.Task | seqio.Mixture:
    known = [*seqio.TaskRegistry.names(), *seqio.MixtureRegistry.names()]
    if name in known:
        return seqio.get_mixture_or_task(name)
    if name in (ours := Catalogue().names()):
        raise UserError(f"{name} needs a corpus. Name its folder, as in --gin.DATA_DIR=corpus.")
    raise unknown_name("task or mixture", name, [*known, *ours])


def training_rates(
    name: str, held_out_languages: Collection[str] = (), held_out_corpora: Collection[str] = ()
) -> dict[seqio.Task, Weight]:
    """Returns the tasks to train on and their rates, by falling peak and then summaries first."""
    provider = find(name)
    tasks = [x for x in seqio.get_subtasks(provider) if not is_held_out(x, (), held_out_corpora)]
    if not tasks:
        raise UserError(f"HOLD_OUT_CORPORA leaves {name} nothing to train on. Hold out fewer.")
    tasks = _without_languages(name, tasks, held_out_languages)
    tasks = _keep(tasks, lambda task: _problem(task, "train", needs_target=True))
    rates: dict[seqio.Task, Weight]
    if isinstance(provider, WeightedMixture) and (steps := provider.steps()):
        by_step = {str(step): provider.at(step) for step in steps}  # As JSON will give them back.
        rates = {task: {step: x.get_rate(task) for step, x in by_step.items()} for task in tasks}
    else:
        rates = {task: 1.0 if task is provider else provider.get_rate(task) for task in tasks}
    if not any(map(peak, rates.values())):
        raise UserError(f"Every task of {name} that has examples has a rate of 0. Raise one.")
    if step := idle_step(rates.values()):
        raise UserError(
            f"At step {step:,} every task of {name} that can be trained on has a weight of 0. "
            "Raise one."
        )
    tasks.sort(key=lambda task: (-peak(rates[task]), _field_rank(task)))
    return {task: rates[task] for task in tasks if peak(rates[task])}


def is_held_out(
    task: seqio.Task, languages: Collection[str], corpora: Collection[str] = ()
) -> bool:
    source = article_source(task)
    return bool(source and source.spec.is_held_out(languages, corpora))


def _without_languages(
    name: str, tasks: Collection[seqio.Task], held_out: Collection[str]
) -> list[seqio.Task]:
    """Returns the tasks that are not held out. It refuses one that would read such a language."""
    kept = [task for task in tasks if not is_held_out(task, held_out)]
    for task in kept if held_out else ():
        source = article_source(task)
        if source and "train" in task.splits and source.languages("train") & set(held_out):
            raise UserError(
                f"{task.name} trains on every language, so HOLD_OUT_LANGUAGES cannot apply. Use "
                "tasks of one language each, such as the mixture maked_multitask_all."
            )
    present = {code for s in map(article_source, tasks) if s for code in s.spec.languages}
    if absent := sorted(set(held_out) - present):
        raise UserError(
            f"HOLD_OUT_LANGUAGES has {', '.join(absent)}, for which {name} has no task. Its "
            f"languages are: {', '.join(sorted(present)) or 'none'}."
        )
    if not kept:
        raise UserError(f"HOLD_OUT_LANGUAGES leaves {name} nothing to train on. Hold out fewer.")
    return kept


def single_target_tasks(tasks: Iterable[seqio.Task]) -> list[seqio.Task]:
    """Returns the tasks, with each multi-task replaced by one task for each of its targets."""
    names = (name for task in tasks for name in single_target_names(task.name, target_fields(task)))
    return list(map(find, dict.fromkeys(names)))


def prediction_splits(
    name: str, split: str, *, needs_target: bool, needs_metric: bool = False
) -> dict[seqio.Task, str]:
    """Returns the single-target tasks that evaluate `name`, each with its name for `split`."""
    singles = single_target_tasks(seqio.get_subtasks(find(name)))

    def problem(task: seqio.Task) -> str | None:
        if needs_metric and not task.metric_objs:
            return f"{task.name} has no metric_fns to score it with."
        return _problem(task, _split_name(task, split), needs_target)

    return {task: _split_name(task, split) for task in _keep(singles, problem)}


def check_features(task: seqio.Task, vocabulary: Vocabulary) -> None:
    """Refuses a user's task whose ids would mean something else to the model."""
    probe = "Ringkas writes 3 fields."
    for name in ("inputs", "targets"):
        if name not in task.output_features:
            raise UserError(f"The task {task.name} needs an output feature named {name!r}.")
        theirs = task.output_features[name].vocabulary
        if list(theirs.encode(probe)) != vocabulary.encode(probe):
            raise UserError(
                f"The task {task.name} tokenises its {name} with another vocabulary than the "
                "model's. Register it through Data.extra_tasks, with the vocabulary passed there."
            )


def metric_names(task: seqio.Task, split: str, lengths: Mapping[str, int]) -> list[str]:
    """Returns the names of a user's task's metrics, found by scoring its targets as predictions."""
    dataset = task.get_dataset(lengths, split, shuffle=False, seed=0, try_in_mem_cache=False)
    vocabulary = task.output_features["targets"].vocabulary
    targets, predictions = [], []
    for example in dataset.as_numpy_iterator():
        text = vocabulary.decode(example["targets"].tolist())
        targets.append(task.postprocess_fn(text, example=example, is_target=True))
        predictions.append(task.postprocess_fn(text, example=example, is_target=False))
    log_probs = np.full(len(targets), -1.0)
    results = [
        *(metric(targets, predictions) for metric in task.predict_metric_fns),
        *(metric(targets, log_probs) for metric in task.score_metric_fns),
        *(m(targets, predictions, {"scores": log_probs}) for m in task.predict_with_aux_metric_fns),
    ]
    scores = (each for result in results for each in result.items())
    return [name for name, x in scores if isinstance(getattr(x, "value", x), numbers.Real)]


def _keep(
    tasks: Iterable[seqio.Task], problem: Callable[[seqio.Task], str | None]
) -> list[seqio.Task]:
    """Returns the tasks that have no problem, and warns of the rest. If none is left, it raises."""
    problems = {task: problem(task) for task in tasks}
    reasons = list(filter(None, problems.values()))
    if len(reasons) == len(problems):
        raise UserError(reasons[0])
    for reason in reasons:
        _logger.warning("Left out: %s", reason)
    return [task for task, reason in problems.items() if not reason]


def _problem(task: seqio.Task, split: str, needs_target: bool) -> str | None:
    """Returns why `task` cannot be used on `split`, or None if it can."""
    shown = "train" if split == WHOLE_TRAIN else split
    if not (source := article_source(task)):
        known = ", ".join(task.splits)
        return None if split in task.splits else f"{task.name} has no {shown} split, only {known}."
    spec, corpus = source.spec, source.prepared.corpus
    if unmarked := sorted({*spec.given, *spec.targets} - task.vocabulary.target_marker_ids.keys()):
        return f"{task.name} needs {unmarked[0]!r}, which was not among the model's FIELDS."
    if split not in task.splits:
        return f"{corpus.folder} has no {shown} split. Add {shown}.jsonl to it."
    where = f"the {shown} split of {corpus.folder}"
    present = {field for fields, _ in source.field_counts(split) for field in fields}
    if not source.count(split):
        if spec.part in LINKED:
            return f"{task.name} finds no article linked by english_url in {where}."
        language = f" in {spec.part!r}" if spec.languages else ""
        return f"{task.name} finds no article{language} in {where}."
    missing = [field for field in ("article", *spec.given) if field not in present]
    if needs_target and present.isdisjoint(spec.targets):
        missing += spec.targets
    if missing:
        return (
            f"{task.name} needs {' and '.join(map(repr, missing))}, which no article in {where} "
            "has. Add it, or choose another task."
        )
    try:
        for language in sorted(source.languages(split)):
            task.vocabulary.opening(language)
    except UserError as error:
        return f"{task.name} cannot read {where}. {error}"
    if split == "train" and not source.count_usable(split):
        return f"No article in {where} has all the fields of {task.name}. Choose another task."
    return None


def _split_name(task: seqio.Task, split: str) -> str:
    if split == "train" and WHOLE_TRAIN in task.splits:
        return WHOLE_TRAIN
    spellings = (name for name, meant in SPLIT_NAMES.items() if meant == split)
    return next((name for name in spellings if name in task.splits), split)


def _field_rank(task: seqio.Task) -> int:
    first = next(iter(target_fields(task)), None)
    return TARGET_FIELDS.index(first) if first in TARGET_FIELDS else len(TARGET_FIELDS)
