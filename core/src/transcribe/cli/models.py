"""transcribe models"""

import click

from transcribe.cli.console import emit, say
from transcribe.files import cache_folder


@click.group(invoke_without_command=True)
@click.pass_context
def models(context: click.Context) -> None:
    """List, fetch and remove cached models."""
    if not context.invoked_subcommand:
        context.invoke(list_models)


@models.command("list")
def list_models() -> None:
    """List the cached models with their sizes, and the other short names."""
    from transcribe.models.cache import cached_models
    from transcribe.models.families import main_names

    short_names = main_names()
    cached = cached_models()
    for path, name in cached.items():
        emit(f"{short_names.pop(name, name):<32} {path.stat().st_size / 1e6:6.0f} MB  {path}\n")
    if not cached:
        say(f"No model is cached in {cache_folder()}.")
    say(f"Not yet fetched: {', '.join(short_names.values())}")


@models.command()
@click.argument("names", nargs=-1, required=True)
def fetch(names: tuple[str, ...]) -> None:
    """Download and convert models, for use offline. Prints the path of each."""
    from transcribe.models.cache import open_model

    for name in names:
        emit(f"{open_model(name, retry=True).path}\n")


@models.command()
@click.argument("names", nargs=-1, required=True)
def remove(names: tuple[str, ...]) -> None:
    """Remove models from the cache. A folder or .bin file that one was made from stays."""
    from transcribe.models.cache import remove_model

    for name in names:
        remove_model(name)
