"""transcribe new-backend"""

from pathlib import Path

import click

from transcribe.cli.console import emit, say


@click.command("new-backend")
@click.argument("name")
@click.option("--python", "in_python", is_flag=True, help="In Python alone, with NumPy.  [default: in C++]")
def new_backend(name: str, in_python: bool) -> None:
    """Write a working backend plugin into ./transcribe-NAME."""
    from transcribe.kit import write_backend

    folder = write_backend(name, Path(), in_python=in_python)
    emit(f"{folder}\n")
    say(f"Next:\n  pip install --no-deps ./{folder}\n  transcribe check {name}")
