"""Puts our tasks and mixtures, and the mixtures that users weight, into SeqIO's registries."""

import functools
from collections.abc import Mapping
from typing import Any

import seqio
from etils import epath

from ringkas.corpus import Corpus
from ringkas.errors import UserError, require_number, unknown_name
from ringkas.metrics.focus_coverage import EmbedTokens
from ringkas.tasks.catalogue import DEFAULT_TEMPERATURE, mixture_members, task_specs
from ringkas.tasks.seqio_task import ArticleTask
from ringkas.tasks.seqio_vocabulary import as_seqio
from ringkas.tasks.tfds_corpus import PreparedCorpus


def register(
    corpus: Corpus,
    vocabulary: Any,
    *,
    tfds_data_dir: epath.PathLike | None = None,
    temperature: float = DEFAULT_TEMPERATURE,
    embed: EmbedTokens | None = None,
) -> None:
    prepared = PreparedCorpus(corpus, tfds_data_dir)
    shared = as_seqio(vocabulary)
    for name, spec in task_specs(prepared.languages).items():
        seqio.TaskRegistry.remove(name)
        seqio.TaskRegistry.add_provider(name, ArticleTask(name, spec, prepared, shared, embed))
    for name, members in mixture_members(prepared.languages).items():
        power = 1 / temperature if name.startswith("maked") else 1
        seqio.MixtureRegistry.remove(name)
        seqio.MixtureRegistry.add(name, members, default_rate=functools.partial(_size, power))


def register_mixture(name: str, weights: Mapping[str, float]) -> None:
    """A mixture that draws from registered tasks and mixtures in proportion to `weights`."""
    if not isinstance(weights, Mapping) or not weights:
        raise UserError(
            f"The mixture {name!r} needs a weight for each task, such as "
            "{'lipkey_summary': 3, 'lipkey_title': 1}."
        )
    if name in seqio.TaskRegistry.names() or name in mixture_members():
        raise UserError(f"{name!r} is already a task or mixture. Give your mixture another name.")
    members = []
    for member, weight in weights.items():
        require_number(f"The weight of {member} in {name}", weight, float, least=0, most=1e12)
        found = find(member)
        is_ours = isinstance(found, ArticleTask)
        members.append((found, functools.partial(_if_usable, weight) if is_ours else weight))
    if not any(weights.values()):
        raise UserError(f"Every weight in the mixture {name!r} is 0. Raise one of them.")
    seqio.MixtureRegistry.remove(name)
    seqio.MixtureRegistry.add(name, members)


def find(name: str) -> seqio.Task | seqio.Mixture:
    known = [*seqio.TaskRegistry.names(), *seqio.MixtureRegistry.names()]
    if name in known:
        return seqio.get_mixture_or_task(name)
    if name in task_specs() or name in mixture_members():
        raise UserError(f"{name} needs a corpus. Name its folder, as in --gin.DATA_DIR=corpus.")
    raise unknown_name("task or mixture", name, [*known, *task_specs(), *mixture_members()])


def _usable(task: ArticleTask) -> int:
    """A corpus with no train split can still be evaluated through a mixture."""
    return task.source.count_usable("train" if "train" in task.splits else "all")


def _size(power: float, task: ArticleTask) -> float:
    return _usable(task) ** power


def _if_usable(weight: float, task: ArticleTask) -> float:
    return weight if _usable(task) else 0
