"""Hands the tables to the compiled backend, and answers its calls. native/setup.h has the same structures."""

import ctypes
import functools
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path

from transcribe_qnn.counts import counts
from transcribe_qnn.devices import Target
from transcribe_qnn.ops import OPS
from transcribe_qnn.runner import Runner


class OpRule(Structure):
    _fields_ = (
        ("name", c_char_p),
        *((name, c_int32) for name in ("sources", "rank", "takes_views", "broadcasts_from")),
        ("zero_params", c_uint32),
        ("elements", c_int64),
    )


class DeviceRow(Structure):
    _fields_ = (("description", c_char_p), ("type", c_int32))


Callback = CFUNCTYPE(c_int, c_char_p, c_void_p, c_char_p, c_void_p, c_size_t)


class Setup(Structure):
    _fields_ = (
        ("ops", POINTER(OpRule)),
        ("op_count", c_size_t),
        ("devices", POINTER(DeviceRow)),
        ("device_count", c_size_t),
        ("call", Callback),
    )


@functools.cache
def set_up(library: Path, targets: tuple[Target, ...]) -> Setup:
    """The cache keeps alive what the backend points to."""
    runners: dict[int, Runner] = {}
    declined: set[tuple[int, str]] = set()  # the scheduler asks about a node more than once

    def answer(verb: str, subject: int, text: str) -> None:
        if verb == "declined":
            counts.declined[text] += (subject, text) not in declined
            declined.add((subject, text))
            return
        declined.clear()
        if verb == "start":
            runners[subject] = Runner(targets[int(text)])
        elif verb == "run":
            runners[subject].run(text)
        else:
            del runners[subject]

    def call(verb: bytes, subject: int, text: bytes, message: int, room: int) -> bool:
        try:
            answer(verb.decode(), subject, text.decode())
        except BaseException as error:  # nothing can be raised through C
            words = (str(error) or type(error).__name__).encode("ascii", "replace")[: room - 1] + b"\0"
            ctypes.memmove(message, words, len(words))
            return False
        return True

    rules = [
        OpRule(
            name.encode(),
            op.sources,
            op.rank,
            op.takes_views,
            op.broadcasts_from,
            sum(1 << n for n in op.zero_params),
            op.elements,
        )
        for name, op in OPS.items()
    ]
    rows = [DeviceRow(target.description.encode(), target.row.type) for target in targets]
    setup = Setup((OpRule * len(rules))(*rules), len(rules), (DeviceRow * len(rows))(*rows), len(rows), Callback(call))
    ctypes.CDLL(str(library)).transcribe_qnn_set_up(ctypes.byref(setup))
    return setup
