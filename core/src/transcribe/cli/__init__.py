"""The command line."""

import os
import sys

import click

from transcribe.cli.bench import bench
from transcribe.cli.check import check
from transcribe.cli.console import report_error, start_logging
from transcribe.cli.devices import devices
from transcribe.cli.doctor import doctor
from transcribe.cli.live import live
from transcribe.cli.models import models
from transcribe.cli.new_backend import new_backend
from transcribe.cli.run import run
from transcribe.cli.serve import serve
from transcribe.errors import TranscribeError

COMMANDS: dict[str, click.Command] = {
    str(command.name): command for command in (bench, check, devices, doctor, live, models, new_backend, serve)
}
INTERRUPTED = 130


def main() -> None:
    # We never use NumPy's BLAS, whose threads would spin at start on the cores that we need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    start_logging()
    arguments = sys.argv[1:]
    name = arguments.pop(0) if arguments and arguments[0] in COMMANDS else ""
    try:
        status = COMMANDS.get(name, run).main(arguments, f"transcribe {name}".strip(), standalone_mode=False)
    except TranscribeError as error:
        report_error(error)
        status = 1
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        status = INTERRUPTED
    sys.exit(status)
