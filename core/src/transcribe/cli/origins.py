"""What each output was made from, and how. Plain text cannot say so itself, so a record is kept in the cache."""

import hashlib
import json
import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from transcribe.files import cache_folder, replacing
from transcribe.formats import SUBTITLES
from transcribe.models.families import repository_for
from transcribe.options import DEFAULT_MODEL, CueLayout, Options

logger = logging.getLogger(__name__)

type Flags = dict[str, str]  # an option's name, and how it is typed. Those at their defaults are left out.


@dataclass(frozen=True)
class Origin:
    source: str  # the recording's real path
    flags: Flags
    unfinished: str | None = None  # for a partial result, a digest of its text and of the output that it stands in for


def flags_of(format: str, load_options: Mapping[str, Any], options: Options, layout: CueLayout | None) -> Flags:
    """All that changes a result in this format. The device, the threads and the batches do not count."""
    model = load_options.get("model", DEFAULT_MODEL)
    values = {"model": repository_for(model) or (os.path.realpath(model) if os.path.exists(model) else model)}
    for name, default in (("weights", "auto"), ("exact", False)):
        if load_options.get(name, default) != default:
            values[name] = load_options[name]
    for group in (options, layout) if layout and format in SUBTITLES else (options,):
        values |= {f.name: value for f in fields(group) if (value := getattr(group, f.name)) != f.default}
    if format != "json":
        values.pop("word_timestamps", None)
    return {name: _as_typed(name.replace("_", "-"), value) for name, value in values.items()}


def _as_typed(flag: str, value: object) -> str:
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    return f"--{flag} {value}"


def origin_of(output: Path) -> Origin | None:
    try:
        return Origin(**json.loads(_record(output).read_bytes()))
    except OSError, ValueError, TypeError:
        return None


def remember(output: Path, origin: Origin) -> None:
    record = _record(output)
    try:
        record.parent.mkdir(parents=True, exist_ok=True)
        with replacing(record) as draft:
            draft.touch(0o600)  # it has paths and prompts
            draft.write_text(json.dumps(asdict(origin)), "ascii")
    except OSError as error:
        logger.warning("cannot record in %s how %s was made: %s", record.parent, output, error.strerror)


def forget(output: Path) -> None:
    _record(output).unlink(missing_ok=True)


def digest(output: Path, data: bytes = b"") -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(output)) + b"\0" + data).hexdigest()


def _record(output: Path) -> Path:
    return cache_folder() / "outputs" / digest(output)
