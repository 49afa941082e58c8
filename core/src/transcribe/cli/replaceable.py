"""Whether a file holds a transcript, ours or openai/whisper's, and so may be replaced by another."""

import codecs
import json
import re
from pathlib import Path

HEAD_BYTES = 1 << 16
BEGINNING = r"WEBVTT|\d+\n\d+:\d\d:\d\d[,.]\d+ --> |start\tend\ttext(\n|\Z)"  # of WebVTT, SRT and TSV
# Plain text has no mark of its own, so it passes if it has nothing that we never write:
# control characters, empty lines and runs of spaces.
NOT_PLAIN_TRANSCRIPT = r"[\x00-\x09\x0b-\x1f]|\n\n|  "


def holds_transcript(path: Path) -> bool:
    """An editor may have saved it with a byte order mark, with CRLF or as UTF-16."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    encoding = "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    text = head.decode(encoding, "replace").replace("\r\n", "\n").strip()
    if not text or re.match(BEGINNING, text):
        return True
    if re.match(r'\{\s*"', text):
        try:
            return {"text", "segments"} <= set(json.loads(path.read_bytes()))
        except ValueError:
            return False
    return path.suffix.lower() not in (".json", ".srt", ".vtt", ".tsv") and not re.search(NOT_PLAIN_TRANSCRIPT, text)
