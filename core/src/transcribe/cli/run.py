"""transcribe FILE..."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from transcribe.cli import arguments, loading, whisper_flags
from transcribe.cli.console import report_error, say
from transcribe.errors import OptionError
from transcribe.formats import FORMATS, SUBTITLES
from transcribe.options import SCRIPTS, TASKS, CueLayout, Options

COUNT = click.IntRange(1)


@click.command(
    cls=whisper_flags.Command,
    no_args_is_help=True,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 110,
        "token_normalize_func": lambda flag: flag.replace("_", "-"),  # openai/whisper spells --beam_size
    },
    epilog="Other commands: transcribe live, serve, devices, models, doctor, bench, check, new-backend\n\n"
    "The flags of openai/whisper are also taken.",
)
@click.argument("files", nargs=-1, required=True)
@loading.options
@click.option("-l", "--language", help="A code or a name.  [default: detected]")
@click.option("--script", type=click.Choice(SCRIPTS), help="Of Chinese: simplified or traditional.")
@click.option("--task", type=click.Choice(TASKS), help="translate gives English.")
@click.option(
    "-f", "--output-format", multiple=True, callback=arguments.formats, help=f"Any of {','.join(FORMATS)}, or all."
)
@click.option("-o", "--output", metavar="PATH", help="A file, or for several results a folder.  [default: stdout]")
@click.option("--output-dir", metavar="PATH", help="A folder, even for one result.")
@click.option("--skip-existing", is_flag=True, help="Make only the outputs that are not there yet.")
@click.option("--word-timestamps", is_flag=True, help="Add the time of each word to JSON.")
@click.option("--alignment-heads", type=arguments.heads, help="For word times: N top layers, or LAYER.HEAD,...")
@click.option("--initial-prompt", help="Names, terms or a style, for the whole recording.")
@click.option("--beam-size", type=int, help=f"[default: {Options.beam_size}]")
@click.option(
    "--temperature", type=float, help=f"Up to 1. Above 0, tokens are sampled.  [default: {Options.temperature:g}]"
)
@click.option("--no-vad", is_flag=True, help="Give the model steady sound too, and trust its text.")
@click.option("--start", type=arguments.seconds, help="In seconds, or as 1:30.")
@click.option("--end", type=arguments.seconds)
@click.option("--track", type=int, help="The audio track, from 0.")
@click.option("--channel", type=int, help="One channel, from 0.  [default: the speech of all]")
@click.option("--max-line-width", type=COUNT, help=f"Of subtitles, in columns.  [default: {CueLayout.max_line_width}]")
@click.option("--max-line-count", type=COUNT, help=f"In a subtitle.  [default: {CueLayout.max_line_count}]")
@click.option("--max-words-per-line", type=COUNT, help="The most words that a subtitle shows at once.")
@click.option("--highlight-words", is_flag=True, help="Underline each word of a subtitle as it is spoken.")
@click.option("--explain", is_flag=True, help="Show what ran where, why, and for how long. This slows the run.")
@whisper_flags.options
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
    from transcribe.cli.destination import check_extension, destination
    from transcribe.cli.inputs import find_inputs
    from transcribe.cli.origins import flags_of
    from transcribe.cli.outputs import check_inputs_are_safe, check_targets, targets_in_folder
    from transcribe.cli.resuming import remaining

    load_options, given = loading.split(whisper_flags.translate(given))
    shape = {field.name: value for field in fields(CueLayout) if (value := given.pop(field.name, None))}
    layout = CueLayout(**shape) if shape else None
    given["vad"] = not no_vad
    options = Options.from_keywords(given)  # before a model is fetched
    inputs, problems = find_inputs(files)
    for problem in problems:
        report_error(problem)
    if not inputs:
        return 1

    several = len(files) > 1 or os.path.isdir(files[0])
    suffix = Path(output or "").suffix[1:].lower()
    formats = output_format or [suffix if suffix in FORMATS else "txt"]
    has_subtitles = any(format in SUBTITLES for format in formats)
    if layout and not has_subtitles:
        raise OptionError(f"{next(iter(shape))} shapes subtitles. Add -f srt or -f vtt.")
    file, folder = destination(output, output_dir, formats, several)
    if file:
        check_extension(file, formats[0], is_chosen=bool(output_format))
    if folder:
        work = list(zip(inputs, targets_in_folder(inputs, formats, folder), strict=True))
    else:
        work = [(item, {formats[0]: file} if file else {}) for item in inputs]
    check_inputs_are_safe(work)
    flags = {format: flags_of(format, load_options, options, layout) for format in formats}
    if skip_existing:
        work = remaining(work, flags, may_rename=bool(folder))
        say(f"Skipping {len(inputs) - len(work)} of {len(inputs)} inputs, which are finished.")
    check_targets(work)
    if not work:
        return int(bool(problems))

    from transcribe.cli.batch import Batch

    batch = Batch(work, formats[0], several, options.word_timestamps, layout, flags)
    succeeded = batch.run(load_options, given | {"word_timestamps": options.word_timestamps or has_subtitles})
    return int(bool(problems) or not succeeded)
