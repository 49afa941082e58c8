"""transcribe new-backend"""

from pathlib import Path

import click

from transcribe.cli.console import emit, say


@click.command("new-backend")
@click.argument("name")
def new_backend(name: str) -> None:
    """Write a working backend plugin into ./transcribe-NAME."""
    from transcribe.kit import write_backend

    emit(f"{(folder := write_backend(name, Path()))}\n")
    say(f"Next:\n  pip install --no-deps ./{folder}\n  transcribe check {name}")
