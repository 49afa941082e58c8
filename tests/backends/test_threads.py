import pytest

from transcribe import OptionError
from transcribe.backends.threads import choose_threads


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Eight logical processors on four cores."""

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(8)), raising=False)
    for cpu in range(8):
        write(f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", f"{cpu % 4},{cpu % 4 + 4}\n")
    return write


def test_the_default_is_the_physical_cores_and_a_request_is_cut_to_the_logical_ones(machine, tmp_path):
    assert [choose_threads(asked, tmp_path) for asked in (None, 6, 100)] == [4, 6, 8]


def test_a_parent_control_groups_quota_counts(machine, tmp_path):
    machine("proc/self/cgroup", "0::/jobs/mine\n")
    machine("sys/fs/cgroup/jobs/mine/cpu.max", "max 100000\n")
    machine("sys/fs/cgroup/jobs/cpu.max", "150000 100000\n")
    assert choose_threads(None, tmp_path) == choose_threads(8, tmp_path) == 2


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_a_wrong_count_is_refused(threads):
    with pytest.raises(OptionError, match="threads"):
        choose_threads(threads)
