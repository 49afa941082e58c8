"""transcribe live"""

import json
import os
import shutil
import signal
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from typing import Any

import click

from transcribe.cli import interrupts, loading
from transcribe.cli.console import emit, say
from transcribe.cli.inputs import unbuffered_stdin
from transcribe.cues import width
from transcribe.errors import AudioError, OptionError
from transcribe.options import TASKS, Options
from transcribe.results import Update, join_text

ERASE_LINE = "\r\x1b[K"
LINE_COLUMNS = 60  # a line ends with the first update past this, or with a sentence


@click.command()
@click.argument("source", type=click.Choice(["-"]), required=False, metavar="[-]")
@loading.options
@click.option("-l", "--language", help="A code or a name.  [default: detected]")
@click.option("--task", type=click.Choice(TASKS), help="translate gives English.")
@click.option("--initial-prompt", help="Names, terms or a style.")
@click.option(
    "-f", "--output-format", type=click.Choice(["txt", "json"]), default="txt", help="json is a line for each update."
)
@click.option("--raw", is_flag=True, help="stdin is 16-bit little-endian mono PCM.")
@click.option(
    "--sample-rate", type=int, help=f"Of the microphone, or of raw PCM.  [default: its own, or {Options.sample_rate}]"
)
@click.option("--microphone", "input_name", metavar="NAME", help="Its number, or a part of its name.")
def live(source: str | None, output_format: str, raw: bool, input_name: str | None, **given: Any) -> None:
    """Transcribe the microphone, or what is piped in, as it is spoken. Ctrl-C ends it."""
    from transcribe.cli.microphone import microphone
    from transcribe.model import load

    load_options, options = loading.split(given)
    Options.from_keywords(options)  # before a model is fetched
    if input_name is not None and (source or raw):
        raise OptionError(f"give either --microphone or {'--raw' if raw else '-'}, which reads stdin")
    piped = bool(source or raw) or (input_name is None and not sys.stdin.isatty())
    raw = raw or (piped and "sample_rate" in options)
    with ExitStack() as stack:
        audio: Any
        if raw:
            audio = iter(partial(os.read, sys.stdin.fileno(), 1 << 16), b"")
        elif piped:
            audio = unbuffered_stdin()
        else:
            audio, options["sample_rate"] = stack.enter_context(microphone(input_name, options.get("sample_rate")))
        model = stack.enter_context(load(**load_options))
        stream = stack.enter_context(model.stream(audio, **options))
        stack.enter_context(interrupts.calling(stream.finish))
        signal.signal(signal.SIGINT, interrupts.interrupt)  # also in the background, where a shell ignores it
        loading.announce_devices(model)
        if not piped:
            say("Listening. Ctrl-C ends it.")
        try:
            (_as_json if output_format == "json" else _as_text)(stream)
        except AudioError as error:
            raise AudioError(f"{error}\nFor raw PCM, add --raw." if piped and not raw else error) from None


def _as_json(updates: Iterable[Update]) -> None:
    for update in updates:
        emit(json.dumps(asdict(update), ensure_ascii=False) + "\n")


def _as_text(updates: Iterable[Update]) -> None:
    """A terminal also shows the provisional text, dimmed. Anything else gets final text alone, as soon as it is."""
    line, on_terminal = "", sys.stdout.isatty()
    try:
        for update in updates:
            text = "".join(filter(str.isprintable, update.text))
            added = join_text(filter(None, [line, text]))[len(line) :]
            if update.final:
                line += added
                emit(ERASE_LINE + line if on_terminal else added)
                if line.endswith(tuple(".?!。？！")) or width(line) > LINE_COLUMNS:  # noqa: RUF001
                    line = ""
                    emit("\n")
            elif on_terminal:
                while added and width(line + added) >= shutil.get_terminal_size().columns:
                    added = added[1:]
                emit(f"{ERASE_LINE}{line}\x1b[2m{added}\x1b[0m")
    finally:
        emit("\n" * bool(line))
