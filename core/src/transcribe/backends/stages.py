"""Starts the devices of a plan, and gives each stage of a model what it needs to build and run graphs."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from transcribe.backends.device import Device
from transcribe.backends.discovery import find_devices
from transcribe.backends.placement import Placement
from transcribe.backends.plan import BackendPlan, Planner, plugins_needed
from transcribe.backends.plugins import Plugins
from transcribe.backends.policy import WEIGHT_FIELDS, WEIGHT_TYPES, GraphPolicy
from transcribe.backends.threads import MOST_IN_A_GRAPH
from transcribe.errors import DeviceError, OptionError, unknown_choice
from transcribe.ggml import Backend, GraphCache, Lanes, Profile, Routing, Teardown, Tensor

MOST_BATCH = 256
MOST_LANES = 4  # of a helper


@dataclass(frozen=True)
class Stage:
    name: str
    plan: BackendPlan
    policy: GraphPolicy
    graphs: GraphCache
    teardown: Teardown
    backends: Mapping[Device, Backend]
    threads: int
    profile: Profile | None
    is_helper: bool
    lanes: Lanes  # a helper's graphs, for any thread
    loaded: dict[Hashable, Tensor]  # the weights, which a runtime shares with its replicas

    def padded(self, length: int, longest: int) -> int:
        """A device that compiles keeps the weights once for each shape, so it gets only two."""
        if not self.plan.compiles:
            return length
        return longest // 3 if length <= longest // 3 else longest

    def owner(self, op: str) -> Device:
        """The device that holds the weights which this op reads."""
        return self.plan.weight_owner(self.name, op)

    @property
    def cache_backend(self) -> Backend:
        return self.backends[self.plan.cache_owner()]


class Runtime:
    """The backends of one model."""

    def __init__(
        self,
        plugins: Plugins,
        device: str,
        threads: int,
        weights: str,
        overrides: Mapping[str, Any],
        placement: Placement | None = None,
        profiled: bool = False,
    ) -> None:
        _check_choices(weights, overrides)
        self._plugins, self._weights, self._overrides, self.threads = plugins, weights, overrides, threads
        self._placement, self._profiled = placement or Placement(), profiled
        self._backends: dict[Device, Backend] = {}
        self._loaded: dict[str, dict[Hashable, Tensor]] = {}
        self._graph_threads = min(threads, MOST_IN_A_GRAPH)
        self.teardown = Teardown()
        self.stages: dict[str, Stage] = {}
        pinned = {rule.plugin for rule in self._placement.rules if not rule.avoids}
        try:
            devices = find_devices(plugins, plugins_needed(device, self._placement), False, named=pinned)
            self._planner = Planner(device, devices, plugins, self._start, self._placement)
        except BaseException:
            self.teardown.close()
            raise

    def stage(self, name: str, *, is_helper: bool = False, shapes_vary: bool = False) -> Stage:
        """A helper is a network too small to gain from the user's choice of device, weights and policy.

        With `shapes_vary`, most graphs are new, so `auto` passes over a device that compiles each.
        """
        weights, overrides = ("float32", {}) if is_helper else (self._weights, self._overrides)
        plan = self._planner.plan(name, is_helper=is_helper, shapes_vary=shapes_vary)
        policy = replace(self._policy(name, plan, weights), **overrides)
        compiling = {at for at, device in enumerate(plan.scheduler_list) if device.compiles}
        profile = Profile(compiling) if self._profiled else None
        routing = self._routing(name, is_helper, plan)
        if is_helper:
            teardown = self.teardown.scope()
            count = min(self.threads, MOST_LANES)
            chains = [[_started(device, 1, teardown) for device in plan.scheduler_list] for _ in range(count)]
        else:
            teardown = self.teardown
            chains = [[self._backends[device] for device in plan.scheduler_list]]
        caches = [GraphCache(backends, teardown, policy.graph_bytes, routing, profile) for backends in chains]
        self.stages[name] = Stage(
            name=name,
            plan=plan,
            policy=policy,
            graphs=caches[0],
            teardown=self.teardown,
            backends=self._backends,
            threads=self.threads,
            profile=profile,
            is_helper=is_helper,
            lanes=Lanes(caches),
            loaded=self._loaded.setdefault(name, {}),
        )
        return self.stages[name]

    @property
    def groups(self) -> int:
        """How many copies of the model are to work side by side, once its stages are known."""
        stages = [stage for stage in self.stages.values() if not stage.is_helper]
        sizes = [stage.policy.group_threads if len(stage.plan.scheduler_list) == 1 else None for stage in stages]
        return 1 if self._profiled else max(1, min(self.threads // size if size else 1 for size in sizes))

    def replica(self) -> Self:
        """The same plans and weights, on backends of its own. It must be torn down before this one."""
        replica = copy.copy(self)
        replica.teardown, replica.stages, replica._backends = self.teardown.scope(), {}, {}
        for device in self._backends:
            replica._start(device)
        return replica

    def share_threads(self, among: int) -> None:
        """For the thread that runs the graphs."""
        threads = max(1, min(self.threads // among, MOST_IN_A_GRAPH))
        if threads != self._graph_threads:
            self._graph_threads = threads
            for backend in self._backends.values():
                backend.set_threads(threads)

    def verdicts(self) -> dict[str, str]:
        return self._planner.verdicts({name: stage.plan for name, stage in self.stages.items()})

    def interrupt(self) -> None:
        """Makes any graph that is running, and every later one, stop early. Any thread may call this."""
        for backend in self._backends.values():
            backend.interrupt()

    def _policy(self, stage: str, plan: BackendPlan, weights: str) -> GraphPolicy:
        """The types of weights are for the device that multiplies by them to say, and the rest for attention's."""
        multiplier = plan.weight_owner(stage)
        takes_all = [multiplier] if multiplier.compiles else []
        attender = plan.device_for("flash_attn_ext", *takes_all)
        policies = {
            device: self._plugins.ask("transcribe_graph_policy", stage=stage, primary=device, weights=weights)
            for device in {multiplier, attender}
        }
        of_weights = {name: getattr(policies[multiplier], name) for name in WEIGHT_FIELDS}
        policy: GraphPolicy = replace(policies[attender], **of_weights)
        return replace(policy, pool_padding=False, encoder_batch=1) if plan.compiles else policy

    def _routing(self, stage: str, is_helper: bool, plan: BackendPlan) -> Routing | None:
        def refusal(op: str, operands: str) -> DeviceError:
            rule = self._placement.for_op(stage, is_helper, op)
            devices = " and ".join(map(str, plan.permitted[op]))
            cause = f"in the {stage}, {op}({operands}) is declined by {devices}"
            return DeviceError(f"cannot honour {rule or 'the placement'}: {cause}")

        positions = {op: [*map(plan.scheduler_list.index, devices)] for op, devices in plan.permitted.items()}
        return Routing(positions, refusal) if positions else None

    def _start(self, device: Device) -> None:
        self._backends[device] = _started(device, self._graph_threads, self.teardown)


def _started(device: Device, threads: int, teardown: Teardown) -> Backend:
    if device.start is None:
        raise DeviceError("no plugin offers it")
    return teardown.own(device.start(threads), f"device {device}")


def _check_choices(weights: str, overrides: Mapping[str, Any]) -> None:
    if weights not in WEIGHT_TYPES:
        raise OptionError(unknown_choice("weights", weights, WEIGHT_TYPES))
    types: dict[str, Any] = {field.name: field.type for field in fields(GraphPolicy)}
    for name, value in overrides.items():
        if not isinstance(value, types[name]):
            raise OptionError(f"policy {name} cannot be {value!r}")
    for name in ("batch_size", "encoder_batch", "feeding_threads", "group_threads"):
        if overrides.get(name) is not None and not 1 <= overrides[name] <= MOST_BATCH:
            raise OptionError(f"{name} must be from 1 to {MOST_BATCH}")
