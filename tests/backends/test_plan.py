"""Selection, without hardware."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcribe import BackendKind, Device, DeviceError
from transcribe.backends.device import DeviceType, classify
from transcribe.backends.placement import Placement
from transcribe.backends.plan import Planner
from transcribe.backends.plugins import Plugins
from transcribe.ggml import OPS
from transcribe.plugin import DType, default_policy, hookimpl


def device(name, type, registry="", **fields):
    return Device(name, name.partition(":")[0], classify(type, registry), type, **fields)


CPU = device("cpu", DeviceType.CPU)
DISPLAY = device("vulkan:0", DeviceType.IGPU, "Vulkan")
DISCRETE = device("vulkan:1", DeviceType.GPU, "Vulkan")
CARDS = [device(f"cuda:{index}", DeviceType.GPU, "CUDA") for index in range(2)]
BLAS = device("blas:0", DeviceType.ACCEL)
NPU = device("npu:0", DeviceType.IGPU, "NPU", stages=frozenset({"encoder"}))
SOFTWARE = device("vulkan:software", DeviceType.GPU, "Vulkan", automatic=False)


def plugins_of(**hooks_by_plugin):
    class Plugin:
        def __init__(self, hooks):
            vars(self).update({name: hookimpl(hook) if callable(hook) else hook for name, hook in hooks.items()})

    return Plugins({name: lambda hooks=hooks: Plugin(hooks) for name, hooks in hooks_by_plugin.items()})


def planner(requested, *devices, failing=(), plugins=None, started=None, placement=None):
    def start(device):
        if device in failing:
            raise RuntimeError("the driver said no")
        (started if started is not None else []).append(device)

    return Planner(requested, [*devices, CPU], plugins or plugins_of(), start, Placement(placement))


def names(plan):
    return [device.name for device in plan.scheduler_list]


@pytest.mark.parametrize(
    ("type", "registry", "kind"),
    [
        (DeviceType.CPU, "CUDA", BackendKind.CPU),
        (DeviceType.ACCEL, "Vulkan", BackendKind.ACCEL),
        (DeviceType.GPU, "MTL", BackendKind.METAL),
        (DeviceType.IGPU, "Metal", BackendKind.METAL),
        (DeviceType.IGPU, "Vulkan", BackendKind.VULKAN),
        (DeviceType.GPU, "CUDA", BackendKind.CUDA),
        (DeviceType.GPU, "SYCL", BackendKind.SYCL),
        (DeviceType.GPU, "ROCm", BackendKind.OTHER_GPU),
        (DeviceType.IGPU, "NotCUDA", BackendKind.OTHER_GPU),
        (DeviceType.META, "CUDA", BackendKind.UNKNOWN),
    ],
)
def test_kinds(type, registry, kind):
    assert classify(type, registry) is kind


@pytest.mark.parametrize(
    ("requested", "devices", "expected"),
    [
        ("auto", [], ["cpu"]),
        ("auto", [DISPLAY, DISCRETE], ["vulkan:1", "cpu"]),
        ("auto", [*CARDS, DISCRETE], ["cuda:0", "cpu"]),
        ("auto", [BLAS, DISPLAY], ["vulkan:0", "blas:0", "cpu"]),
        ("auto", [BLAS], ["blas:0", "cpu"]),
        ("auto", [SOFTWARE], ["cpu"]),
        ("auto", [device("meta:0", DeviceType.META)], ["cpu"]),
        ("cpu", [BLAS, DISCRETE], ["cpu"]),
        ("cpu+accel", [BLAS, DISCRETE], ["blas:0", "cpu"]),
        ("cuda:1", [*CARDS, BLAS], ["cuda:1", "cpu"]),
        ("vulkan", [*CARDS, DISPLAY, DISCRETE], ["vulkan:1", "cpu"]),
        ("vulkan:software", [DISCRETE, SOFTWARE], ["vulkan:software", "cpu"]),
        ("blas", [BLAS, DISCRETE], ["blas:0", "cpu"]),
    ],
)
def test_scheduler_lists(requested, devices, expected):
    started = []
    assert names(planner(requested, *devices, started=started).plan("encoder")) == expected
    assert sorted(device.name for device in started) == sorted(expected)


def test_auto_passes_over_a_failing_device_with_one_warning(caplog):
    planning = planner("auto", *CARDS, failing=CARDS[:1])
    assert [planning.plan(stage).primary for stage in ("encoder", "decoder")] == [CARDS[1]] * 2
    assert caplog.messages == ["passing over cuda:0: it failed to start (the driver said no)."]


def test_auto_says_why_a_plugin_has_no_device(caplog):
    assert names(planner("auto", Device("cuda", "cuda", reason="no driver.")).plan("encoder")) == ["cpu"]
    assert caplog.messages == ["passing over cuda: no driver."]


@pytest.mark.parametrize(
    ("requested", "devices", "cause"),
    [
        ("cuda", CARDS, "the driver said no"),
        ("cuda:0", CARDS, "the driver said no"),
        ("cuda:7", CARDS, "name one of cuda:0, cuda:1"),
        ("cuda", [DISCRETE], "no plugin provides it"),
        ("cuda:1", [Device("cuda", "cuda", reason="no driver.")], "no driver"),
        ("vulkan", [SOFTWARE], "name one of vulkan:software"),
    ],
)
def test_a_named_device_never_falls_back(requested, devices, cause):
    with pytest.raises(DeviceError, match=f'device "{requested}" is not available: .*{cause}'):
        planner(requested, *devices, failing=CARDS[:1])


@pytest.mark.parametrize("requested", ["auto", "npu"])
def test_a_device_serves_only_its_stages(requested):
    planning = planner(requested, NPU)
    assert [planning.plan(stage, is_helper=stage == "vad").primary for stage in ("vad", "encoder", "decoder")] == [
        CPU,
        NPU,
        CPU,
    ]


def test_an_accelerator_gets_weights_only_if_named_or_claiming():
    claiming = replace(BLAS, stages=frozenset({"encoder"}))
    assert planner("auto", BLAS).plan("encoder").weight_owner("encoder") == CPU
    assert planner("blas", BLAS).plan("encoder").weight_owner("encoder") == BLAS
    assert planner("auto", claiming).plan("encoder").weight_owner("encoder") == claiming


DEVICES = st.lists(st.sampled_from([DISPLAY, DISCRETE, *CARDS, BLAS, NPU, SOFTWARE]), unique=True)


@given(DEVICES, DEVICES)
def test_auto_always_gives_a_sound_plan(devices, failing):
    plan = planner("auto", *devices, failing=failing).plan("encoder")
    working = [d for d in devices if d not in (*failing, SOFTWARE, BLAS)]
    assert plan.primary == next(iter([d for d in working if d.type is DeviceType.GPU] or working), CPU)
    assert plan.primary_kind is plan.primary.kind
    assert plan.scheduler_list[-1] == CPU
    assert not {*failing, SOFTWARE} & set(plan.scheduler_list)


@given(
    st.sampled_from(["auto", "cpu", "cuda"]),
    st.dictionaries(
        st.sampled_from(["all", "encoder", "add", "mul_mat", "encoder.add"]), st.sampled_from([CPU, BLAS, *CARDS])
    ),
)
def test_the_most_specific_pin_decides_where_an_op_and_its_weights_go(requested, pins):
    plan = planner(requested, *CARDS, BLAS, placement={key: d.name for key, d in pins.items()}).plan("encoder")
    assert plan.scheduler_list[-1] == CPU
    for op in ("add", "mul_mat", "norm"):
        rule = next((key for key in (f"encoder.{op}", op, "encoder", "all") if key in pins), None)
        assert rule is None or plan.weight_owner("encoder", op) == pins[rule]
        if rule not in (None, "encoder"):
            assert plan.permitted.get(op, plan.scheduler_list) == (pins[rule],)


def test_a_device_that_joins_for_attention_gets_the_caches_and_nothing_else():
    plan = planner("cpu", DISCRETE, placement={"flash_attn_ext": "vulkan"}).plan("decoder")
    assert (plan.primary, plan.cache_owner()) == (CPU, DISCRETE)
    assert {op for op in OPS if DISCRETE in plan.permitted.get(op, [DISCRETE])} == {"flash_attn_ext", "set_rows"}


def test_a_pin_outside_a_devices_stages_is_refused():
    planning = planner("auto", NPU, placement={"mul_mat": "npu"})
    assert planning.plan("encoder").permitted["mul_mat"] == (NPU,)
    with pytest.raises(DeviceError, match="npu:0 runs only the encoder, and not the decoder"):
        planning.plan("decoder")


def test_a_plugin_can_override_each_policy_but_not_move_the_cpu():
    plugins = plugins_of(
        mine={
            "transcribe_probe_order": lambda devices: devices[::-1][1:],
            "transcribe_build_scheduler": lambda chosen, cpu: [cpu, chosen],
            "transcribe_classify": lambda registry: BackendKind.SYCL if registry == "Mine" else None,
        }
    )
    assert names(planner("auto", *CARDS, plugins=plugins).plan("encoder")) == ["cuda:1", "cpu"]
    assert plugins.ask("transcribe_classify", device_type=DeviceType.GPU, registry="Mine") is BackendKind.SYCL
    assert plugins.ask("transcribe_classify", device_type=DeviceType.GPU, registry="CUDA") is BackendKind.CUDA


@given(st.permutations(["a", "b", "z"]))
def test_plugins_go_by_priority_then_name_in_any_install_order(order):
    hooks = {
        name: {"PRIORITY": 5 if name == "z" else 0, "transcribe_probe_order": lambda n=name: [Device(n, n)]}
        for name in order
    }
    plugins = plugins_of(**hooks)
    assert plugins.names == ["z", "a", "b"]
    assert plugins.ask("transcribe_probe_order", devices=[]) == [Device("z", "z")]


@pytest.mark.parametrize("faulty", [lambda: 1 / 0, lambda: "nonsense"])
def test_a_faulty_policy_hook_is_passed_over(faulty, caplog):
    plugins = plugins_of(bad={"transcribe_probe_order": faulty})
    assert names(planner("auto", DISCRETE, plugins=plugins).plan("encoder")) == ["vulkan:1", "cpu"]
    assert "plugin bad failed in transcribe_probe_order" in caplog.text


def test_a_misspelt_hook_is_reported_for_that_plugin_alone():
    plugins = plugins_of(bad={"transcribe_backend": lambda: None}, good={"transcribe_backends": lambda: None})
    assert "transcribe_backend" in plugins.offer("bad").reason
    assert plugins.offer("good") is None


def test_policy_follows_the_kind():
    assert default_policy(BackendKind.CPU, "auto").convolution_type is DType.F32
    assert default_policy(BackendKind.CUDA, "auto").convolution_type is None
    assert default_policy(BackendKind.CUDA, "int8").weight_type is DType.Q8_0
    assert not default_policy(BackendKind.OTHER_GPU, "auto").flash_attention
