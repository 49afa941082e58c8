"""transcribe FILE..."""

import os
from pathlib import Path
from typing import Any

import click

from transcribe.cli import arguments, loading
from transcribe.cli.console import report_error, say
from transcribe.cli.inputs import Input, find_inputs
from transcribe.cli.outputs import Targets, check_targets, targets_in_folder
from transcribe.errors import OptionError
from transcribe.formats import FORMATS, SUBTITLES
from transcribe.options import TASKS, Options


@click.command(
    no_args_is_help=True,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 110,
        "token_normalize_func": lambda flag: flag.replace("_", "-"),  # openai/whisper spells --beam_size
    },
    epilog="Other commands: transcribe live, serve, devices, models, doctor, bench, check, new-backend",
)
@click.argument("files", nargs=-1, required=True)
@loading.options
@click.option("-l", "--language", help="A code or a name.  [default: detected]")
@click.option("--task", type=click.Choice(TASKS), help="translate gives English.")
@click.option(
    "-f", "--output-format", multiple=True, callback=arguments.formats, help=f"Any of {','.join(FORMATS)}, or all."
)
@click.option("-o", "--output", metavar="PATH", help="A file, or for several results a folder.  [default: stdout]")
@click.option("--output-dir", metavar="PATH", help="A folder, even for one result.")
@click.option("--skip-existing", is_flag=True, help="Pass over inputs whose outputs are all there.")
@click.option("--word-timestamps", is_flag=True, help="Add the time of each word to JSON.")
@click.option("--alignment-heads", type=arguments.heads, help="For word times: N top layers, or LAYER.HEAD,...")
@click.option("--initial-prompt", help="Names, terms or a style, for the whole recording.")
@click.option("--beam-size", type=int, help=f"[default: {Options.beam_size}]")
@click.option("--no-vad", is_flag=True, help="Also transcribe what does not sound like speech.")
@click.option("--start", type=arguments.seconds, help="In seconds, or as 1:30.")
@click.option("--end", type=arguments.seconds)
@click.option("--track", type=int, help="The audio track, from 0.")
@click.option("--channel", type=int, help="One channel, from 0.  [default: a mix]")
@click.option("--explain", is_flag=True, help="Show what ran where, why, and for how long. This slows the run.")
@click.version_option(package_name="transcribe-core")
def run(
    files: tuple[str, ...],
    output_format: list[str],
    output: str | None,
    output_dir: str | None,
    skip_existing: bool,
    no_vad: bool,
    **given: Any,
) -> int:
    """Transcribe audio and video FILES, folders of them, or - for stdin."""
    load_options, given = loading.split(given)
    Options.from_keywords(given)  # before a model is fetched
    inputs, problems = find_inputs(files)
    for problem in problems:
        report_error(problem)
    if not inputs:
        return 1

    several = len(files) > 1 or os.path.isdir(files[0])
    suffix = Path(output or "").suffix[1:].lower()
    formats = output_format or [suffix if suffix in FORMATS else "txt"]
    targets = _targets(inputs, formats, output, output_dir, several)
    check_targets(inputs, targets)
    work = list(zip(inputs, targets, strict=True))
    if skip_existing:
        work = [(item, paths) for item, paths in work if not (paths and all(map(os.path.isfile, paths.values())))]
        say(f"Skipping {len(inputs) - len(work)} of {len(inputs)} inputs, which are finished.")
    if not work:
        return int(bool(problems))

    from transcribe.cli.batch import Batch

    show_words = given["word_timestamps"]
    options = given | {"vad": not no_vad, "word_timestamps": show_words or bool(SUBTITLES.intersection(formats))}
    succeeded = Batch(work, formats[0], several, show_words).run(load_options, options)
    return int(bool(problems) or not succeeded)


def _targets(
    inputs: list[Input], formats: list[str], output: str | None, folder: str | None, several: bool
) -> list[Targets]:
    """An input without targets goes to stdout."""
    if output and folder:
        raise OptionError("give either --output or --output-dir")
    if not (output := output or folder) or output == "-":
        if len(formats) > 1 or (several and formats[0] not in ("txt", "json")):
            raise OptionError("several such results cannot share stdout. Give a folder for them with -o.")
        return [{} for _ in inputs]
    if folder or output.endswith(("/", os.sep)) or os.path.isdir(output):
        return targets_in_folder(inputs, formats, Path(output))
    if not several and len(formats) == 1:
        return [{formats[0]: Path(output)}]
    if Path(output).suffix[1:].lower() in FORMATS:
        raise OptionError(f"several results cannot share {output}. Give a folder for them with -o.")
    return targets_in_folder(inputs, formats, Path(output))
