"""Outside backends, built in a clean environment that has never seen the checkout."""

import os
import re
import shutil
import subprocess

import pytest

from speech_data import ROOT, SAMPLE, SAMPLE_TEXT, error_rate, explained_ops

pytestmark = pytest.mark.packaging


@pytest.fixture
def environment(wheelhouse, new_environment):
    environment = new_environment()
    environment.install("transcribe-cpu", wheelhouse)
    environment.pip("install", "pip")
    return environment


def follow(heading, source, environment, tmp_path):
    """Runs a tutorial's commands and applies its changes. Returns the last run of each command."""
    tutorial = (ROOT / "docs/plugins.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    shutil.copy(SAMPLE, tmp_path / "talk.mp3")
    ran = {}
    env = os.environ | {"PATH": os.pathsep.join([str(environment.folder / "bin"), os.defpath])}
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", tutorial, re.DOTALL):
        lines = block.splitlines()
        if kind == "diff":
            assert lines[0][1:] in source.read_text()
            source.write_text(source.read_text().replace(lines[0][1:], "\n".join(line[1:] for line in lines)))
            continue
        for command in lines:
            done = subprocess.run(command.split(), cwd=tmp_path, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            ran[command.split()[1]] = done
    return ran


def test_the_python_tutorial(environment, tmp_path):
    source = tmp_path / "transcribe-acme/src/transcribe_acme/__init__.py"
    ran = follow("A backend in Python", source, environment, tmp_path)
    assert not list(source.parents[2].rglob("CMakeLists.txt"))
    assert re.search(r"tanh +[1-9]\d* +0 +0\n", ran["check"].stdout)
    assert error_rate(SAMPLE_TEXT, ran["talk.mp3"].stdout) == 0
    for stage in ("encoder", "decoder"):
        assert "acme:0" in explained_ops(ran["talk.mp3"].stderr, stage)["mul_mat"]


def test_the_compiled_tutorial(environment, tmp_path):
    ran = follow("A compiled backend", tmp_path / "transcribe-mine/native/ops.cpp", environment, tmp_path)
    assert re.search(r"mine:0 +accel", ran["devices"].stdout)
    assert re.search(r"mul_mat +[1-9]\d+ +0 +0\n", ran["check"].stdout)
    assert error_rate(SAMPLE_TEXT, ran["talk.mp3"].stdout) == 0
    for stage in ("encoder", "decoder"):
        on_mine = {
            op: devices for op, devices in explained_ops(ran["talk.mp3"].stderr, stage).items() if devices != {"cpu"}
        }
        assert on_mine == {"mul_mat": {"mine:0"}}
    assert re.search(r"mine:0 +mul +\d", ran["bench"].stdout)


def test_the_blas_example(environment, tmp_path):
    environment.pip("install", "--no-deps", shutil.copytree(ROOT / "examples/transcribe-blas", tmp_path / "blas"))
    assert environment.check("blas")["mul_mat"]["passed"]
    done = environment.run("transcribe", "-m", "tiny", SAMPLE, "--place", "encoder.mul_mat=blas", "--explain")
    assert error_rate(SAMPLE_TEXT, done.stdout) == 0
    assert explained_ops(done.stderr, "encoder")["mul_mat"] == {"blas:0"}
