"""The Vulkan plugin on Mesa's software device, and the CUDA plugin without a GPU."""

import ctypes.util
import json

import pytest

from speech_data import SAMPLE, SAMPLE_TEXT, error_rate, explained_ops

pytestmark = pytest.mark.packaging


def devices(environment, **variables):
    return {
        row["name"]: row for row in json.loads(environment.run("transcribe", "devices", "--json", **variables).stdout)
    }


def test_a_software_device_is_listed_and_not_chosen(with_vulkan):
    software = devices(with_vulkan)["vulkan:software"]
    assert (software["kind"], software["usable"], software["automatic"]) == ("vulkan", True, False)
    assert "Using vulkan:software" not in with_vulkan.run("transcribe", "-m", "tiny", SAMPLE).stderr


def test_a_missing_driver_is_named(with_vulkan, tmp_path):
    hidden = dict.fromkeys(("VK_ICD_FILENAMES", "VK_DRIVER_FILES"), str(tmp_path / "none.json"))
    assert devices(with_vulkan, **hidden)["vulkan"]["reason"].startswith("no driver")


ON_VULKAN = f"""
import json, sys, transcribe.cli, transcribe.model
close = transcribe.model.Model.close

def used(stage):
    positions = {{at for graph in stage.graphs.graphs() for _, at in graph.placement()}}
    return [stage.plan.scheduler_list[at].name for at in positions]

def report(model):
    stages = model._runtime.stages
    print(json.dumps({{name: used(stage) for name, stage in stages.items()}}), file=sys.stderr)
    close(model)

transcribe.model.Model.close = report
sys.argv[1:] = ["-m", "tiny", "-d", "vulkan:software", "-f", "json", "--word-timestamps", {str(SAMPLE)!r}]
transcribe.cli.main()
"""


def test_every_node_runs_on_vulkan_and_gives_the_cpus_words(with_vulkan, tiny):
    done = with_vulkan.run("python", "-c", ON_VULKAN)
    assert done.returncode == 0, done.stderr
    assert "Using vulkan:software" in done.stderr
    placement = json.loads(done.stderr.splitlines()[-1])
    assert placement == {"encoder": ["vulkan:software"], "decoder": ["vulkan:software"], "vad": ["cpu"]}
    heard, on_cpu = json.loads(done.stdout), tiny.transcribe(SAMPLE, word_timestamps=True)
    assert error_rate(on_cpu.text, heard["text"]) == 0
    starts = [word["start"] for segment in heard["segments"] for word in segment["words"]]
    assert starts == pytest.approx([word.start for segment in on_cpu.segments for word in segment.words], abs=0.1)


@pytest.mark.timeout(2400)  # until Mesa has cached them, LLVM takes up to half a minute for each shader
def test_vulkan_conforms(with_vulkan):
    outcomes = with_vulkan.check("vulkan:software")
    assert all(outcome["passed"] for outcome in outcomes.values())


def test_with_its_matrix_products_on_the_cpu_vulkan_gives_the_same_words(with_vulkan):
    done = with_vulkan.run(
        "transcribe", "-m", "tiny", "-d", "vulkan:software", "--place", "mul_mat=cpu", "--explain", SAMPLE
    )
    assert error_rate(SAMPLE_TEXT, done.stdout) == 0
    for stage in ("encoder", "decoder"):
        ran = explained_ops(done.stderr, stage)
        assert ran.pop("mul_mat") == {"cpu"}
        assert ran["flash_attn_ext"] == ran["norm"] == {"vulkan:software"}


@pytest.mark.parametrize("kind", ["tdt", "granite"])
def test_a_conformer_runs_on_vulkan_alone_and_gives_the_cpus_words(with_vulkan, conformers, kind):
    arguments = [SAMPLE, "-m", conformers[kind][0], "--weights", "float32", "--end", "3"]
    on_cpu, on_vulkan = (
        with_vulkan.run("transcribe", *arguments, "--place", f"all={d}") for d in ("cpu", "vulkan:software")
    )
    assert on_vulkan.stdout == on_cpu.stdout != "", on_vulkan.stderr


OPEN_CUDA = """
from transcribe import ggml
from transcribe.plugin import compiled_backend
from transcribe_cuda import system
offer = compiled_backend("transcribe_cuda")
print(system.open_runtime(), offer.abi == ggml.ABI, ggml.list_devices(str(offer.libraries[0])))
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libcublas.so" in line})
"""


@pytest.mark.cuda
@pytest.mark.timeout(7200)
@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="is about a machine without the driver")
def test_cuda_installs_beside_vulkan_loads_and_reports_the_missing_driver(with_vulkan, wheelhouse, build_wheel):
    with_vulkan.install_with_dependencies(build_wheel("plugins/cuda"), wheelhouse)
    opened, cublas = with_vulkan.run("python", "-c", OPEN_CUDA).stdout.splitlines()
    assert opened == "None True []"
    assert cublas.startswith(str(with_vulkan.folder))

    assert list(devices(with_vulkan)) == ["cuda", "vulkan:software", "cpu"]
    refused = with_vulkan.run("transcribe", "-m", "tiny", "-d", "cuda", SAMPLE)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert refused.stderr.startswith('error: device "cuda" is not available: no driver')

    with_vulkan.pip("uninstall", "-y", "transcribe-cuda")
    assert [name for name, row in devices(with_vulkan).items() if row["usable"]] == ["vulkan:software", "cpu"]
    assert error_rate(SAMPLE_TEXT, with_vulkan.run("transcribe", "-m", "tiny", SAMPLE).stdout) == 0
