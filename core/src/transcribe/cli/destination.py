"""What -o and --output-dir name: a file, a folder or stdout."""

import mimetypes
import os
from pathlib import Path

from transcribe.cli.inputs import MEDIA_SUFFIXES
from transcribe.cli.outputs import is_stream
from transcribe.errors import OptionError, TranscribeError, unknown_choice
from transcribe.formats import FORMATS

PLAIN_TYPES = (None, "text/plain", "text/markdown")


def destination(
    output: str | None, folder: str | None, formats: list[str], several: bool
) -> tuple[Path | None, Path | None]:
    """A file or a folder, or for stdout neither."""
    if output and folder:
        raise OptionError("give either --output or --output-dir")
    if not (output := output or folder) or output == "-":
        if len(formats) > 1 or (several and formats[0] not in ("txt", "json")):
            raise OptionError("several such results cannot share stdout. Give a folder for them with -o.")
        return None, None
    path = Path(output)
    if folder or output.endswith(("/", os.sep)) or os.path.isdir(output):
        return None, path
    if not several and len(formats) == 1:
        return path, None
    if os.path.exists(path) or path.suffix[1:].lower() in FORMATS or _names_another_type(path):
        raise TranscribeError(f"several results cannot share {output}. Give a folder for them with -o.")
    return None, path


def check_extension(file: Path, format: str, *, is_chosen: bool) -> None:
    """With -f, an extension that promises nothing else will do."""
    suffix = file.suffix[1:].lower()
    if suffix in ("", format, "txt") or is_stream(file):
        return
    if suffix in FORMATS:
        raise TranscribeError(f"-f asks for {format}, and the name {file} for {suffix}. Change one of them.")
    if not is_chosen or _names_another_type(file):
        raise TranscribeError(f"cannot write {file}: {unknown_choice('format', suffix, FORMATS)}")


def _names_another_type(path: Path) -> bool:
    """Whether the extension promises something other than plain text, as .pdf and .flac do."""
    type, compression = mimetypes.MimeTypes().guess_file_type(path)  # Python's own table, the same on every machine
    return path.suffix.lower() in MEDIA_SUFFIXES or type not in PLAIN_TYPES or bool(compression)
