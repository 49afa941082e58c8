"""Runs code that a driver could crash or hang in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

REPORT = "TRANSCRIBE_REPORT"


def run_child(module: str, *arguments: object, limit: float) -> tuple[list[Any], str | None]:
    """What the child reported, and what went wrong with it. It has hung if it reports nothing for `limit` seconds.

    It reports through a file, since drivers write to stdout.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (path := Path(folder, "report")).touch()
        settings = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *map(str, arguments)],
            env=os.environ | settings | {REPORT: str(path)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            while child.poll() is None and (left := path.stat().st_mtime + limit - time.time()) > 0:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(left)
            status = child.poll()
        finally:
            child.kill()  # and no wait: a process that is stuck in a driver may never die
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]], _failure(status, limit)


def _failure(status: int | None, limit: float) -> str | None:
    if status is None:
        return f"hung for {limit:g} s"
    if status == 0:
        return None
    return f"crashed ({signal.strsignal(-status) if status < 0 else f'exit status {status}'})"


def report(value: object) -> None:
    """For the child."""
    with Path(os.environ[REPORT]).open("a") as file:
        print(json.dumps(value), file=file)
