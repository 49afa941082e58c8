import pytest

import transcribe_metal
from transcribe.plugin import BackendOffer, Device
from transcribe_metal import system


def test_another_system_is_told_so(monkeypatch):
    monkeypatch.setattr(system, "macos_version", lambda: "")
    assert transcribe_metal.transcribe_backends().reason == "Metal exists only on macOS"


@pytest.mark.parametrize(("newest_family", "automatic"), [(1006, False), (1007, True), (1009, True)])
def test_a_gpu_before_apple7_is_used_only_when_named(monkeypatch, newest_family, automatic):
    monkeypatch.setattr(system, "macos_version", lambda: "15.1")
    monkeypatch.setattr(system, "supports_family", lambda family: family <= newest_family)
    monkeypatch.setattr(transcribe_metal, "compiled_backend", lambda _: BackendOffer([], "abi"))
    offer = transcribe_metal.transcribe_backends()
    device = offer.adjust(Device("metal:0", "metal"))
    assert (device.usable, device.automatic, offer.driver) == (True, automatic, "15.1")
