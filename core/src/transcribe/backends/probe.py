"""Lists and tests a plugin's devices in a child process, because a bad driver can crash, hang or compute garbage.

This process opens the library only when it starts a device that has passed.
"""

import hashlib
import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from transcribe.backends.child import run_child
from transcribe.backends.device import BackendKind, Device, DeviceType
from transcribe.backends.offer import BackendOffer, Unavailable
from transcribe.backends.opening import open_handles
from transcribe.errors import DeviceError
from transcribe.files import cache_folder, replacing
from transcribe.ggml import Backend

TIME_LIMIT = 60.0  # seconds
KEPT_FOR = 24 * 3600  # seconds, in case hardware changes in a way that a plugin cannot see

type Record = dict[str, Any]
FIELDS = [field.name for field in fields(Device)]  # a record from a version with others would be misread


def to_record(device: Device) -> Record:
    stages = None if device.stages is None else sorted(device.stages)
    return asdict(replace(device, start=None)) | {"kind": device.kind.name, "stages": stages}


def probed_devices(plugin: str, offer: BackendOffer, retry: bool) -> list[Device] | Unavailable:
    """If the first device passes, the outcome is kept for as long as the plugin and its driver stay the same.

    With `retry`, it is not used if another device failed.
    """
    files = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in offer.libraries]
    kept = (
        cache_folder()
        / "probes"
        / hashlib.sha256(repr((plugin, files, offer.abi, offer.driver, FIELDS)).encode()).hexdigest()
    )
    with suppress(OSError, ValueError, KeyError, TypeError):
        if time.time() - kept.stat().st_mtime < KEPT_FOR:
            devices = _devices(json.loads(kept.read_bytes()), offer, kept)
            if not retry or all(device.usable for device in devices):
                return devices
    if isinstance(outcome := _probe(plugin), Unavailable):
        return outcome
    records, passed = outcome
    if passed:
        with suppress(OSError):  # a read-only cache only costs time
            kept.parent.mkdir(parents=True, exist_ok=True)
            with replacing(kept) as draft:
                draft.write_text(json.dumps(records))
    return _devices(records, offer, kept)


def _probe(plugin: str) -> tuple[list[Record], bool] | Unavailable:
    """After a device has taken the child down, a new child goes on with the next."""
    problems: list[str | None] = []
    limit = float(os.environ.get("TRANSCRIBE_PROBE_SECONDS") or TIME_LIMIT)
    while True:
        reports, ending = run_child("transcribe.backends.self_test", plugin, len(problems), limit=limit)
        ending = ending or "exited"
        if not reports:
            return Unavailable(f"its driver {ending} while it listed its devices", "Update or reinstall the driver.")
        records, *verdicts = reports
        if isinstance(records, str):
            return Unavailable(records)
        problems += verdicts
        if len(problems) < len(records):
            problems.append(f"its driver {ending} in a self-test. Update or reinstall the driver.")
        if len(problems) >= len(records):
            marked = [record | {"reason": record["reason"] or p} for record, p in zip(records, problems, strict=False)]
            return marked, not problems[0]


def _devices(records: list[Record], offer: BackendOffer, kept: Path) -> list[Device]:
    def start(index: int, threads: int) -> Backend:
        handles = open_handles(offer)
        if isinstance(handles, Unavailable) or [h.description for h in handles] != [r["description"] for r in records]:
            with suppress(OSError):
                kept.unlink()
            raise DeviceError(str(handles) if isinstance(handles, Unavailable) else "its devices have just changed")
        return handles[index].start(threads)

    def device(index: int, record: Record) -> Device:
        stages = None if record["stages"] is None else frozenset(record["stages"])
        typed: Record = {"kind": BackendKind[record["kind"]], "type": DeviceType(record["type"]), "stages": stages}
        return replace(Device(**record | typed), start=partial(start, index))

    return [device(index, record) for index, record in enumerate(records)]
