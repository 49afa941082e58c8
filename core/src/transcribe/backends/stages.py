"""Starts the devices of a plan, and gives each stage of a model what it needs to build and run graphs."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from transcribe.backends.device import BackendKind, Device
from transcribe.backends.discovery import find_devices
from transcribe.backends.plan import BackendPlan, Planner, plugins_needed
from transcribe.backends.plugins import Plugins
from transcribe.backends.policy import WEIGHT_TYPES, GraphPolicy
from transcribe.errors import DeviceError, OptionError
from transcribe.ggml import Backend, GraphCache, Teardown

GRAPH_BYTES = 96 << 20  # for each stage
MOST_BATCH = 256


@dataclass(frozen=True)
class Stage:
    plan: BackendPlan
    policy: GraphPolicy
    graphs: GraphCache
    teardown: Teardown
    weight_backend: Backend
    cache_backend: Backend
    maps_weights: bool  # whether weights can be used where they lie in host memory
    threads: int


class Runtime:
    """The backends of one model."""

    def __init__(self, plugins: Plugins, device: str, threads: int, weights: str, overrides: Mapping[str, Any]) -> None:
        _check_choices(weights, overrides)
        self._plugins, self._weights, self._overrides, self.threads = plugins, weights, overrides, threads
        self._backends: dict[Device, Backend] = {}
        self.teardown = Teardown()
        self.stages: dict[str, Stage] = {}
        try:
            self._planner = Planner(
                device, find_devices(plugins, plugins_needed(device), thorough=False), plugins, self._start
            )
        except BaseException:
            self.teardown.close()
            raise

    def stage(self, name: str, *, in_float: bool = False) -> Stage:
        """`in_float` is for a network too small to gain from the user's choice of weights and policy."""
        weights, overrides = ("float32", {}) if in_float else (self._weights, self._overrides)
        plan = self._planner.plan(name)
        owner = plan.weight_owner(name)
        policy = self._plugins.ask("transcribe_graph_policy", stage=name, primary=plan.primary, weights=weights)
        if owner != plan.primary:  # only the primary can read its own packed layout
            policy = replace(policy, packing=None)
        self.stages[name] = Stage(
            plan=plan,
            policy=replace(policy, **overrides),
            graphs=GraphCache([self._backends[device] for device in plan.scheduler_list], self.teardown, GRAPH_BYTES),
            teardown=self.teardown,
            weight_backend=self._backends[owner],
            cache_backend=self._backends[plan.primary],
            maps_weights=owner.kind is BackendKind.CPU,
            threads=self.threads,
        )
        return self.stages[name]

    def interrupt(self) -> None:
        """Makes any graph that is running, and every later one, stop early. Any thread may call this."""
        for backend in self._backends.values():
            backend.interrupt()

    def _start(self, device: Device) -> None:
        if device.start is None:
            raise DeviceError("no plugin offers it")
        self._backends[device] = self.teardown.own(device.start(self.threads), f"device {device}")


def _check_choices(weights: str, overrides: Mapping[str, Any]) -> None:
    if weights not in WEIGHT_TYPES:
        raise OptionError(f"unknown weights {weights!r}. Choose from: {', '.join(WEIGHT_TYPES)}")
    types: dict[str, Any] = {field.name: field.type for field in fields(GraphPolicy)}
    for name, value in overrides.items():
        if name not in types:
            raise OptionError(f"unknown policy {name!r}. Choose from: {', '.join(types)}")
        if not isinstance(value, types[name]):
            raise OptionError(f"policy {name} cannot be {value!r}")
    if not 1 <= overrides.get("batch_size", 1) <= MOST_BATCH:
        raise OptionError(f"batch_size must be from 1 to {MOST_BATCH}")
