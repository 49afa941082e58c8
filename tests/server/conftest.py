import pytest

from serving import serve


@pytest.fixture(scope="session")
def server():
    with serve("-m", "whisper-tiny") as running:
        yield running
