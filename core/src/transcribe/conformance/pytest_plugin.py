"""Gives a test that takes `conformance` the outcome of each check on each device."""

import functools

import pytest

from transcribe.conformance import Outcome, all_checks, find_device, run_check

_find_device = functools.cache(find_device)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("transcribe")
    group.addoption("--transcribe-device", action="append", help="a device for the conformance suite")
    group.addoption("--transcribe-seed", type=int, default=0, help="the conformance suite's seed")
    parser.addini("transcribe_devices", "the devices for the conformance suite", type="args")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "conformance" in metafunc.fixturenames:
        config = metafunc.config
        if not (devices := config.getoption("transcribe_device") or config.getini("transcribe_devices")):
            pytest.fail("name a device with --transcribe-device or the transcribe_devices setting", pytrace=False)
        pairs = [(device, check) for device in devices for check in all_checks()]
        metafunc.parametrize("conformance", pairs, indirect=True, ids="-".join)


@pytest.fixture
def conformance(request: pytest.FixtureRequest) -> Outcome:
    device, check = request.param
    return run_check(_find_device(device), check, request.config.getoption("transcribe_seed"))
