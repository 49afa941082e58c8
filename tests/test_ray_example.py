import json
import shutil

import pytest

from speech_data import GERMAN, ROOT, SAMPLE, SAMPLE_TEXT, error_rate

pytestmark = pytest.mark.slow


def test_an_archive_is_done_once_with_its_bad_files_recorded(python, tmp_path):
    source, target = tmp_path / "in", tmp_path / "out"
    (source / "2019").mkdir(parents=True)
    shutil.copy(SAMPLE, source / "2019/walk.flac")
    (source / "broken.mp3").write_bytes(b"not audio")

    def run(*flags):
        arguments = [source, target, "--model", "tiny", "--workers", 1, "--threads", 1, *flags]
        env = {"RAY_ADDRESS": "local", "RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'}  # a logical GPU, with no hardware
        env["PYTHONWARNINGS"] = ""  # Ray's own daemons call deprecated parts of asyncio
        done = python("-W", "error::DeprecationWarning:__main__", ROOT / "examples/ray_archive.py", *arguments, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()[-1]

    assert run() == "1 transcribed, 1 failed, 0 skipped"
    assert error_rate(SAMPLE_TEXT, json.loads((target / "2019/walk.flac.json").read_text())["text"]) == 0
    assert "not audio or video" in (target / "broken.mp3.error").read_text()
    (tmp_path / "new").mkdir()
    shutil.copy(GERMAN, tmp_path / "new/de.opus")
    for name, destination in (("linked", "../new"), ("0-alias", "2019"), ("2019/cycle", ".."), ("up", "..")):
        (source / name).symlink_to(destination)
    assert run("--gpus", 1) == "1 transcribed, 0 failed, 2 skipped"
    assert json.loads((target / "linked/de.opus.json").read_text())["language"] == "de"
