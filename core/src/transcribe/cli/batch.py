"""Transcribes the command line's inputs with one model, and delivers each result."""

import json
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any

from transcribe.cli import interrupts
from transcribe.cli.console import Progress, emit, report_error, say
from transcribe.cli.inputs import STDIN, Input, unbuffered_stdin
from transcribe.cli.loading import announce_devices
from transcribe.cli.origins import Flags, Origin
from transcribe.cli.outputs import Targets, Work, is_stream, write_output
from transcribe.errors import AudioError, TranscribeError
from transcribe.formats import SUBTITLES, format_result, text_line
from transcribe.model import load
from transcribe.options import CueLayout
from transcribe.pipeline.transcription import Transcription
from transcribe.results import Result
from transcribe.word_cues import format_laid_out


@dataclass(frozen=True)
class Batch:
    work: Work
    stdout_format: str
    labelled: bool  # whether results on stdout say which input they are for
    show_words: bool
    layout: CueLayout | None
    flags: Mapping[str, Flags]  # by format

    def run(self, load_options: Mapping[str, Any], options: Mapping[str, Any]) -> bool:
        """Returns whether every input succeeded."""
        with load(**load_options) as model:
            recordings = [unbuffered_stdin() if item.name == STDIN else item.name for item, _ in self.work]
            if not self.show_words and not model.abilities.word_times:  # subtitles can do without
                options = {**options, "word_timestamps": False}
            transcriptions = model.transcribe_many(recordings, **options)
            announce = cache(partial(announce_devices, model))  # once, when there is audio to use it on
            succeeded = True
            with Progress.shown(len(self.work)):
                for done, (transcription, (item, targets)) in enumerate(zip(transcriptions, self.work, strict=True)):
                    transcription.on_progress = partial(_show_progress, announce, done, options.get("start", 0))
                    succeeded &= self._deliver(transcription, item, targets)
                    Progress.update(done + 1)
            if load_options.get("explain"):
                say(model.explain())
        return succeeded

    def _deliver(self, transcription: Transcription, item: Input, targets: Targets) -> bool:
        """What was done is kept, whatever stops the rest."""
        streaming, finished = not targets and self.stdout_format == "txt", False
        may_block = not targets or any(map(is_stream, targets.values()))
        try:
            if streaming and self.labelled:
                emit(f"==> {item.name} <==\n")
            for segment in transcription:
                if streaming:
                    emit(text_line(segment))
            finished = True
        except AudioError as error:
            report_error(error)
        finally:
            with nullcontext() if may_block else interrupts.postponed():
                result = transcription.so_far()
                worth_keeping = finished or bool(result.segments)
                stored = streaming or (worth_keeping and self._store(result, item, targets, finished))
        return finished and stored

    def _store(self, result: Result, item: Input, targets: Targets, finished: bool) -> bool:
        bare = (
            result
            if self.show_words
            else replace(result, segments=tuple(replace(s, words=()) for s in result.segments))
        )

        def rendered(format: str) -> str:
            if self.layout and format in SUBTITLES:
                return format_laid_out(result, format, self.layout)
            return format_result(bare if format == "json" else result, format)

        if not targets:
            if self.labelled:
                emit(json.dumps({"file": item.name, **asdict(bare)}, ensure_ascii=False) + "\n")
            else:
                emit(rendered(self.stdout_format))
        stored = True
        for format, path in targets.items():
            try:
                origin = Origin(item.source, self.flags[format])
                written = write_output(path, rendered(format), origin, finished=finished)
                if not finished:
                    say(f"What was done of {item.name} is in {written}")
            except TranscribeError as error:
                report_error(error)
                stored = False
        return stored


def _show_progress(
    announce: Callable[[], None], done: int, start: float, reached: float, expected: float | None
) -> None:
    announce()
    Progress.update(done + (min(1, (reached - start) / (expected - start)) if expected and expected > start else 0))
