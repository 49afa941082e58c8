"""The command line."""

import os
import re
import signal
import sys

import click

from transcribe.cli import interrupts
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
from transcribe.errors import OptionError, TranscribeError, suggestion

COMMANDS: dict[str, click.Command] = {
    str(command.name): command for command in (bench, check, devices, doctor, live, models, new_backend, serve)
}


def main() -> None:
    # We never use NumPy's BLAS, whose threads would spin at start on the cores that we need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    start_logging()
    with interrupts.handled() as signals:
        try:
            status = _dispatch(sys.argv[1:])
        except click.Abort, KeyboardInterrupt:
            status = 128 + (signals[0] if signals else signal.SIGINT)
        except OSError:
            if not signals:
                raise
            status = 128 + signals[0]  # click has tried to end the line on a terminal that is gone
    sys.exit(status)


def _dispatch(arguments: list[str]) -> int | None:
    name = arguments.pop(0) if arguments and arguments[0] in COMMANDS else ""
    command = COMMANDS.get(name, run)
    try:
        if arguments and not name:
            _check_for_slip(arguments[0])
        status: int | None = command.main(arguments, f"transcribe {name}".strip(), standalone_mode=False)
        return status
    except OptionError as error:
        from transcribe.cli.flag_names import with_flags

        report_error(with_flags(str(error), command))
        return 1
    except TranscribeError as error:
        report_error(error)
        return 1
    except click.ClickException as error:
        error.show()
        return error.exit_code


def _check_for_slip(first: str) -> None:
    """A misspelt command would be taken for a file."""
    if re.fullmatch(r"\w[\w-]*", first) and not os.path.lexists(first) and (meant := suggestion(first, COMMANDS)):
        raise TranscribeError(f"there is no command or file {first!r}.{meant}")
