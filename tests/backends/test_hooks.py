"""pluggy's wrappers and order, with every plugin's faults kept to itself."""

from dataclasses import replace
from types import ModuleType

import pytest

from transcribe.backends.plugins import Plugins
from transcribe.plugin import BackendKind, Device, DeviceType, Unavailable, hookimpl

FAST, SLOW = (Device(name, name, BackendKind.VULKAN, DeviceType.GPU) for name in ("fast", "slow"))


def plugins_of(hook, **functions):
    """Each is a function and the options of its mark. Plugins are asked in order of name."""
    modules = {name: ModuleType(name) for name in functions}
    for name, (function, options) in functions.items():
        setattr(modules[name], hook, hookimpl(**options)(function))
    return Plugins({name: lambda module=module: module for name, module in modules.items()})


def order_with(**functions):
    return list(plugins_of("transcribe_probe_order", **functions).ask("transcribe_probe_order", devices=[FAST, SLOW]))


def without_fast():
    return [device for device in (yield) if device != FAST]


def test_a_wrapper_drops_a_device_from_the_default_order():
    assert order_with(a=(without_fast, {"wrapper": True})) == [SLOW]


def test_a_wrapper_changes_one_field_of_another_plugins_policy():
    def smaller_batches(stage):
        policy = yield
        return replace(policy, batch_size=3) if stage == "decoder" else policy

    ask = plugins_of("transcribe_graph_policy", a=(smaller_batches, {"wrapper": True})).ask
    encoder, decoder = (ask("transcribe_graph_policy", stage=s, primary=FAST, weights="auto") for s in ("e", "decoder"))
    assert (encoder.batch_size, decoder) == (64, replace(encoder, batch_size=3))


def test_an_old_style_wrapper():
    def reverse():
        outcome = yield
        outcome.force_result(outcome.get_result()[::-1])

    assert order_with(a=(reverse, {"hookwrapper": True})) == [SLOW, FAST]


def test_tryfirst_and_trylast_overrule_the_order_of_plugins_but_the_default_stays_last():
    assert order_with(a=(lambda: [FAST], {}), z=(lambda: [SLOW], {"tryfirst": True})) == [SLOW]
    assert order_with(a=(lambda: [FAST], {"trylast": True}), z=(lambda: [SLOW], {})) == [SLOW]
    assert order_with(a=(lambda: [SLOW], {"trylast": True})) == [SLOW]


def fails_before():
    raise ValueError
    yield


def fails_after():
    yield
    raise ValueError


def returns_nothing():
    yield


def yields_twice():
    yield
    yield


def never_yields():
    return [FAST]
    yield


@pytest.mark.parametrize("name", ["a", "z"])
@pytest.mark.parametrize("broken", [fails_before, fails_after, returns_nothing, yields_twice, never_yields])
def test_a_broken_wrapper_is_passed_over(caplog, broken, name):
    assert order_with(m=(without_fast, {"wrapper": True}), **{name: (broken, {"wrapper": True})}) == [SLOW]
    assert [f"plugin {name} failed" in message for message in caplog.messages] == [True]


def test_a_wrapper_never_sees_another_plugins_exception():
    assert order_with(a=(without_fast, {"wrapper": True}), b=(lambda: 1 / 0, {})) == [SLOW]


def test_a_wrapper_sees_each_plugins_offer():
    def add_fix():
        return [replace(offer, fix="Ask us.") for offer in (yield)]

    plugins = plugins_of("transcribe_backends", a=(add_fix, {"wrapper": True}), b=(lambda: Unavailable("no"), {}))
    assert (plugins.offer("a"), plugins.offer("b")) == (None, Unavailable("no", "Ask us."))
