"""How many threads this process can keep busy."""

import math
import os
from pathlib import Path

from transcribe.errors import OptionError

MOST_BY_DEFAULT = 64
MOST_IN_A_GRAPH = 16  # past this, a decoder step spends longer on handing out work than on doing it


def choose_threads(requested: int | None, root: Path = Path("/")) -> int:
    """More threads than cores only wait for each other, so a request is cut to the cores that we may use."""
    if requested is not None and (not isinstance(requested, int) or requested < 1):
        raise OptionError(f"threads must be a whole number of at least 1, not {requested!r}")
    cpus = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    cores = {_read(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu for cpu in cpus}
    return int(min(requested or min(len(cores), MOST_BY_DEFAULT), len(cpus), *_quotas(root)))


def _quotas(root: Path) -> list[int]:
    """The limits, in cores, of this process's control group and those above it."""
    groups = root / "sys/fs/cgroup"
    own = Path(next((line[4:] for line in _read(root / "proc/self/cgroup").split("\n") if line[:4] == "0::/"), ""))
    limits = [_read(groups / group / "cpu.max").split() for group in (own, *own.parents)]
    limits.append([_read(groups / f"cpu/cpu.cfs_{part}_us") for part in ("quota", "period")])
    return [math.ceil(int(limit[0]) / int(limit[1])) for limit in limits if limit and limit[0].isdigit()]


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
