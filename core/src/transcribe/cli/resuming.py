"""--skip-existing: which outputs are still to be made."""

import filecmp
import os
from collections.abc import Mapping

from transcribe.cli.inputs import Input
from transcribe.cli.origins import Flags, origin_of
from transcribe.cli.outputs import Targets, Work, is_stream
from transcribe.errors import TranscribeError

# With another value of one of these, a result is a second transcript of the recording, and not a remake of the first.
PARTS = ("track", "channel", "start", "end", "task")


def remaining(work: Work, flags: Mapping[str, Flags], *, may_rename: bool) -> Work:
    """Nothing that exists is replaced. `flags` are this run's, by format. An output with no record is trusted."""
    left = [(item, targets) for item, targets in work if not _is_finished(item, targets, flags)]
    parts = _parts(next(iter(flags.values())))
    origins = (origin_of(path) for _, targets in left for path in _existing(targets).values())
    if may_rename and parts and any(origin and _parts(origin.flags) != parts for origin in origins):
        label = ".".join(flag.removeprefix("--").removesuffix(".0").replace(" ", "-") for flag in parts)
        labelled = [(item, _with_label(targets, label)) for item, targets in left]
        return remaining(labelled, flags, may_rename=False)
    for item, targets in left:
        if conflict := _conflict(item, targets, flags):
            raise TranscribeError(f"{conflict}.\nChoose another output, or leave out --skip-existing to replace it.")
    return [(item, _missing(targets)) for item, targets in left]


def _parts(flags: Flags) -> list[str]:
    return [flags[name] for name in PARTS if name in flags]


def _with_label(targets: Targets, label: str) -> Targets:
    return {format: path.with_stem(f"{path.stem}.{label}") for format, path in targets.items()}


def _existing(targets: Targets) -> Targets:
    return {format: path for format, path in targets.items() if os.path.isfile(path) and not is_stream(path)}


def _missing(targets: Targets) -> Targets:
    existing = _existing(targets)
    return {format: path for format, path in targets.items() if format not in existing}


def _is_finished(item: Input, targets: Targets, flags: Mapping[str, Flags]) -> bool:
    return bool(targets) and not _missing(targets) and not _conflict(item, targets, flags)


def _conflict(item: Input, targets: Targets, flags: Mapping[str, Flags]) -> str | None:
    """Why an output that exists is not the one that this run would make."""
    for format, path in _existing(targets).items():
        if not (origin := origin_of(path)):
            continue
        if origin.unfinished:
            return f"{path} is the unfinished result of {origin.source}"
        if _are_different_recordings(origin.source, item.source):
            return f"{path} is the transcript of {origin.source}, and not of {item.name}"
        if differences := sorted(origin.flags.items() ^ flags[format].items()):
            name, _ = differences[0]
            absent = f"no --{name.replace('_', '-')}" if name != "vad" else "the voice detector"
            then, now = origin.flags.get(name, absent), flags[format].get(name, absent)
            return f"{path} was made with {then}, and this run has {now}"
    return None


def _are_different_recordings(earlier: str, current: str) -> bool:
    """A recording that has been moved or copied is still the same one."""
    if earlier == current or not all(os.path.isfile(path) and os.access(path, os.R_OK) for path in (earlier, current)):
        return False
    return not filecmp.cmp(earlier, current, shallow=False)
