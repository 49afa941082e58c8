"""What FFmpeg misreads: Ogg streams that are chained, and WAV files whose header has the wrong length."""

import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from operator import itemgetter

from transcribe.pipeline.sources import READ_SIZE, Slice

OGG_PAGE = re.compile(rb"OggS\0([\0-\7])")  # with its flags
OGG_PAGE_BEGUN = re.compile(rb"(O|Og|Ogg|OggS|OggS\0|)\Z")
FIRST_PAGE, LAST_PAGE = 2, 4

UNKNOWN_SIZE = 0x7FFF0000  # programs that write a WAV to a pipe state this size or more
TAIL = 1 << 20  # bytes that are searched for tags. A longer run of zeros is space that was never filled.
MAX_CHUNKS = 100
FOREIGN_TAG = re.compile(rb"ID3[\2-\4]\0[\0\x10\x40\x80]|APETAGEX|TAG.{125}\Z", re.DOTALL)
KNOWN_TAG = re.compile(rb"LIST|id3 |ID3 |cue |bext|iXML|smpl|JUNK|_PMX|" + FOREIGN_TAG.pattern, re.DOTALL)


def split_file(file: Slice) -> list[Slice]:
    """The parts that FFmpeg reads rightly if it opens them one by one."""
    magic = file.peek(0, 4)
    if magic != b"OggS":
        return [_repair_wav(file) if magic in (b"RIFF", b"RF64", b"BW64") else file]
    links, start = [], file.start
    for link in split_stream(file.peek(at, READ_SIZE) for at in range(0, file.size, READ_SIZE)):
        links.append(replace(file, start=start, size=sum(map(len, link))))
        start += links[-1].size
    return links


def split_stream(chunks: Iterable[bytes]) -> Iterator[Iterator[bytes]]:
    """The chunks of each link of an Ogg chain. Any other stream is one link."""
    return ((chunk for _, chunk in link if chunk) for _, link in groupby(_by_link(chunks), itemgetter(0)))


def _by_link(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """A link opens with the first pages of all its tracks. Pages are searched for, since one may be cut short."""
    link, in_body, magic, data = 0, False, b"", b""
    for chunk in chunks:
        magic, data, start = (magic + chunk[:4])[:4], data + chunk, 0
        if not b"OggS".startswith(magic):
            yield link, data
            data = b""
            continue
        for page in OGG_PAGE.finditer(data):
            is_first = page[1][0] & FIRST_PAGE
            if is_first and in_body:
                yield link, data[start : page.start()]
                link, start = link + 1, page.start()
            in_body = not is_first
        end = next(OGG_PAGE_BEGUN.finditer(data, max(0, len(data) - 5))).start()
        yield link, data[start:end]
        data = data[end:]
    yield link, data


def is_cut_short(file: Slice, partial_packet: bool) -> bool:
    """An Ogg stream marks its last page, and a WAV of unknown length may end anywhere."""
    header = file.peek(0, 8)
    if header.startswith(b"OggS"):
        flags = OGG_PAGE.findall(file.peek(max(0, file.size - READ_SIZE), READ_SIZE))
        return not (flags and flags[-1][0] & LAST_PAGE)
    return partial_packet and not (header.startswith(b"RIFF") and int.from_bytes(header[4:], "little") >= UNKNOWN_SIZE)


def _repair_wav(file: Slice) -> Slice:
    """Ends the file where its sound ends, and says so in its header."""
    frame_size = 0
    for name, start, _ in _riff_chunks(file, 12):
        if name == b"fmt ":
            frame_size = int.from_bytes(file.peek(start + 12, 2), "little")
        if name == b"data" and frame_size and start < 16 * TAIL:  # the header is held in memory
            break
    else:
        return file
    header = bytearray(file.peek(0, start))
    at, width = (28, 8) if header[12:16] == b"ds64" else (start - 4, 4)  # of the size
    size = int.from_bytes(header[at : at + width], "little")
    if start + size > file.size:
        if size < UNKNOWN_SIZE or width == 8:  # it is cut short, which FFmpeg reports
            return file
        size = 0
    if not size and not any(silence := file.peek(start, TAIL)):  # a muted microphone still makes a recording
        size = len(silence) // frame_size * frame_size
    if (end := _end_of_sound(file, start + size)) > start + size:
        size = min(end - start + frame_size - 1, file.size - start) // frame_size * frame_size
    header[at : at + width] = min(size, 256**width - 1).to_bytes(width, "little")
    header[4:8] = min(start + size - 8, 0xFFFFFFFF).to_bytes(4, "little")
    return replace(file, size=start + size, header=bytes(header))


def _end_of_sound(file: Slice, stated: int) -> int:
    """Past the stated end there may be more sound, then tags, then zeros."""
    end = _before_zeros(file, stated, file.size)
    padded = stated + stated % 2
    if end <= padded or any(KNOWN_TAG.match(file.peek(at, 129)) or _are_tags(file, at, end) for at in {stated, padded}):
        return stated
    tail = max(stated, end - TAIL)
    candidates = (tail + tag.start() for tag in KNOWN_TAG.finditer(file.peek(tail, end - tail + 129)))
    tags = next((at for at in islice(candidates, MAX_CHUNKS) if _are_tags(file, at, end)), file.size)
    end = _before_zeros(file, stated, min(end, tags))
    return end if tags - end > TAIL else tags


def _are_tags(file: Slice, at: int, end: int) -> bool:
    """Sound can look like the name of a chunk, but its sizes do not lead to the end."""
    for _, start, size in _riff_chunks(file, at):
        if FOREIGN_TAG.match(file.peek(start - 8, 129)):
            return True
        at = start + size + size % 2
        if at >= end:
            return at <= min(file.size + 1, end + TAIL)
    return bool(FOREIGN_TAG.match(file.peek(at, 129)))


def _riff_chunks(file: Slice, at: int) -> Iterator[tuple[bytes, int, int]]:
    """The name of each, and the offset and size of its content."""
    for _ in range(MAX_CHUNKS):
        if not re.fullmatch(rb"[ -~]{4}.{4}", header := file.peek(at, 8), re.DOTALL):
            return
        name, size = struct.unpack("<4sI", header)
        yield name, at + 8, size
        at += 8 + size + size % 2


def _before_zeros(file: Slice, start: int, end: int) -> int:
    for stop in range(end, start, -TAIL):
        at = max(start, stop - TAIL)
        if (block := file.peek(at, stop - at)) != bytes(len(block)):
            return at + len(block.rstrip(b"\0"))
    return start
