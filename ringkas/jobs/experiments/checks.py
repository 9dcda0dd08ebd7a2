"""Finds an experiment's mistakes before anything is trained."""

import logging
from collections.abc import Collection, Sequence

from ringkas.corpus import SPLIT_NAMES
from ringkas.corpus.article import OUR_FIELDS, PHRASES, TEXT, Fields, fields_of
from ringkas.errors import UserError, unknown_name
from ringkas.extract.methods import METHODS
from ringkas.jobs.experiments.configuration import Configuration
from ringkas.jobs.experiments.definition import System
from ringkas.jobs.experiments.predictions import Predictions, has_gold
from ringkas.spec.decoding import changed_decoding
from ringkas.tasks.catalogue import LINKED, UNNAMED, TaskSpec, split_name

_logger = logging.getLogger(__name__)


def scored_corpora(
    predictions: Predictions, named: Sequence[str], split: str, fields: Sequence[str]
) -> list[str]:
    """Returns the corpora that the table has `named`, or else those with a field to score."""
    corpora = predictions.corpora
    if named and UNNAMED in corpora:
        raise UserError("Experiment.corpora chooses among CORPORA, which is not set.")
    for name in set(named) - corpora.keys():
        raise unknown_name("corpus in Experiment.corpora", str(name), corpora)

    def can_be_scored(name: str) -> bool:
        is_optional = not named and len(corpora) > 1
        if is_optional and split in SPLIT_NAMES and split not in corpora[name].splits:
            return False
        return has_gold(predictions.articles(name, split), fields)

    scored = list(filter(can_be_scored, named or corpora))
    if lacking := [name for name in named or corpora if name not in scored]:
        where = f" of {', '.join(lacking)}" if any(lacking) else ""
        problem = (
            f"No article of the {split} split{where} has {' or '.join(fields)} to score against."
        )
        if named or not scored:
            raise UserError(f"{problem} Choose another corpus, or another SPLIT.")
        _logger.warning("%s", problem)
    return scored


def check_system(system: System, configuration: Configuration, fields: Sequence[str]) -> None:
    """Refuses an unknown task or method, or a task that writes none of the scored `fields`."""
    for field in system.fields:
        if field not in fields:
            raise unknown_name("scored field in 'fields'", str(field), fields)
    if system.task:
        _check_task(system, configuration, system.fields or fields)
    elif system.method and system.method not in METHODS:
        raise unknown_name("method", system.method, METHODS)
    if system.scored_as:
        _check_scored_as(system, fields, {**OUR_FIELDS, **configuration.data.fields})
    if source := system.keyphrases_from:
        if source.predictions:
            raise UserError("'keyphrases_from' takes a task or a method, and no file.")
        check_system(source, configuration, ["keyphrases"])


def check_files(
    system: System,
    predictions: Predictions,
    corpora: Collection[str],
    split: str,
    fields: Sequence[str],
) -> None:
    """Refuses a row's files unless they hold a scored field of exactly the scored articles."""
    if UNNAMED in system.files and len(corpora) > 1:
        example = dict.fromkeys(corpora, "FILE")
        raise UserError(f"Several corpora are scored, so 'predictions' must be like {example}.")
    for name in system.files.keys() - {UNNAMED, *predictions.corpora}:
        raise unknown_name("corpus in 'predictions'", str(name), predictions.corpora)
    if system.lines and system.lines not in fields:
        raise unknown_name("field in 'lines'", system.lines, fields)
    for corpus in corpora:
        try:
            written = fields_of(predictions.given(system, corpus, split))
        except UserError as error:
            raise UserError(f"{corpus}: {error}".removeprefix(": ")) from None
        if written.keys().isdisjoint(fields):
            raise UserError(
                f"Its predictions have no {' or '.join(fields)}, which is what is scored."
            )


def _check_scored_as(system: System, scored: Sequence[str], kinds: Fields) -> None:
    method, field = system.method, system.scored_as
    if field not in scored:
        raise unknown_name("field in 'scored_as'", field, scored)
    if system.learns or method == "oracle":
        raise UserError(f"{method} goes by its own field's gold values. Leave 'scored_as' out.")
    if kinds[field] != (written := TEXT if method == "lead" else PHRASES):
        raise UserError(f"{method} writes {written}, and the {field} is {kinds[field]}.")


def _check_task(system: System, configuration: Configuration, fields: Sequence[str]) -> None:
    recipe, task = configuration.recipe(system), system.task
    job, catalogue = recipe.job, recipe.job.data.catalogue
    changed_decoding(job.decoding_by_field(), configuration.decoding(system))
    if system.zero_shot and not job.model.initial_checkpoint:
        raise UserError("A zero-shot row needs pretrained weights. Set INITIAL_CHECKPOINT_PATH.")
    if system.tune_decoding and not job.data.has_dev():
        raise UserError("Decoding is tuned on dev, which the corpus lacks.")
    if lacking := configuration.data.corpora.keys() - job.data.corpora.keys():
        raise UserError(
            f"Its own CORPORA lack {min(lacking)}, so duplicates of that corpus's test articles "
            "could be trained on. Keep all the corpora, and choose among them with a mixture."
        )
    names = catalogue.names()
    for member in catalogue.members(task, undrawn=True):
        corpus, bare = split_name(member)
        # A user's SeqIO tasks, and ours for other languages, are registered only in training.
        may_come = bare.startswith("maked_") and corpus in (UNNAMED, *catalogue.corpora)
        if member not in names and not recipe.search_paths and not may_come:
            raise unknown_name("task or mixture", member, names)
    if system.withhold:
        _check_withheld(system, catalogue.drawn(task), fields)
    if not (spec := catalogue.spec(task)):
        return
    if spec.part in LINKED:
        raise UserError(f"{task} is scored against other articles' keywords. Use `ringkas eval`.")
    if not set(fields).intersection(spec.targets):
        raise UserError(
            f"{task} writes no {' or '.join(fields)}. Choose another task, or add one of its "
            "scores to Experiment.scores."
        )
    if system.top and not any(map(job.data.is_list, spec.targets)):
        raise UserError(f"{task} writes no phrases, so 'top' would change nothing. Leave it out.")
    if system.keyphrases_from and "keyphrases" not in spec.given:
        raise UserError(
            f"{task} reads no keyphrases, so 'keyphrases_from' would change nothing. Choose a task "
            "such as lipkey_summary_given_keyphrases."
        )


def _check_withheld(system: System, drawn: Sequence[TaskSpec], fields: Sequence[str]) -> None:
    read = {name for spec in drawn for name in spec.given}
    for name in system.withhold:
        if not isinstance(name, str) or name not in read:
            raise UserError(
                f"{system.task} reads no {name!r} beside the article, so it cannot be withheld."
            )
    for field in fields:
        inputs = [set(spec.given) for spec in drawn if field in spec.targets]
        if inputs and all(given.intersection(system.withhold) for given in inputs):
            raise UserError(
                f"{system.task} never learns to write the {field} without the "
                f"{' and '.join(system.withhold)}. Mix in a task that does."
            )
