"""`ringkas experiment`: a whole table from one gin file."""

import argparse
import json
import logging
import shlex
from collections.abc import Sequence

from ringkas.cli.gin_flags import parse_gin_flags
from ringkas.cli.process import quiet_libraries, tune_process
from ringkas.cli.reading_flags import add_reading_flags, reading_options
from ringkas.errors import UserError
from ringkas.eval.comparison.tables import terminal_tables
from ringkas.jobs.experiments import STEP_FLAG, packaged_names

_logger = logging.getLogger(__name__)


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    quiet_libraries()
    if argv and argv[0] == STEP_FLAG:
        _step(argv[1])
        return
    add = parser.add_argument
    add("name", help=f"a gin file, or one of: {', '.join(packaged_names())}")
    add("--data", metavar="CORPUS", help="a corpus folder, unless the gin file sets CORPORA")
    add("--output", required=True, metavar="DIR", help="experiments that share it share their runs")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--print-commands", action="store_true", help="print the training that is left, and stop")
    mode("--collect", action="store_true", help="train nothing; report the runs that are finished")
    add("--language", metavar="CODE", help="for articles that name none (default: detect it)")
    add_reading_flags(parser)
    flags = parse_gin_flags(parser, argv)
    reading = reading_options(flags) | ({"language": flags.language} if flags.language else {})
    bindings = [*flags.gin_bindings, *(f"Data.{k} = {value!r}" for k, value in reading.items())]

    from ringkas.jobs.experiments.configuration import Configuration
    from ringkas.jobs.experiments.job import ExperimentJob

    configuration = Configuration(
        flags.name, flags.data, flags.gin_file, bindings, flags.gin_search_paths
    )
    job = ExperimentJob(configuration, flags.output)
    if flags.print_commands:
        for command in job.commands():
            print(shlex.join(command), flush=True)
    else:
        print(terminal_tables(*job.run(train=not flags.collect)))
        _logger.info("The report is %s.", job.report_folder / "report.html")
    if job.failed:
        cure = "Wait for the runs or mend the cause" if flags.collect else "Mend the cause"
        raise UserError(
            f"{len(job.failed)} of {len(job.rows)} rows failed, for the reasons above: "
            f"{', '.join(map(repr, job.failed))}. {cure}, and run the same command "
            "again: it keeps what is finished."
        )


def _step(request: str) -> None:
    """Runs in the child process that an experiment starts for a network's predictions."""
    tune_process()
    from ringkas.jobs.experiments.processes import run_step

    run_step(**json.loads(request))
