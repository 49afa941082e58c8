"""Access, limits, leaving clients and shutdown."""

import http.client
import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from serving import serve
from speech_data import SAMPLE, SAMPLE_TEXT, STORY, encode, error_rate, pcm, samples_of, silence

UPLOAD = "/v1/audio/transcriptions"
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
OPENING = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'


@pytest.fixture(scope="module")
def strict():
    limits = ["--max-upload-mb", 1, "--max-minutes", 0.5, "--idle-seconds", 2, "--max-requests", 2, "--max-live", 1]
    with serve("-m", "tiny", *limits, TRANSCRIBE_API_KEY="secret") as running:
        yield running


@pytest.fixture(scope="module")
def hour(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("long") / "a.wav", np.tile(samples_of(STORY), 80), codec="pcm_u8", rate=8000)


def begin(server, path=UPLOAD, method="POST", body=b"", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=20)
    connection.request(method, path, body, {"Authorization": "Bearer secret", **FORM, **headers})
    return connection


def status(*arguments, **headers):
    return begin(*arguments, **headers).getresponse().status


def transcribed(server, file, **fields):
    return server.client("secret").audio.transcriptions.create(file=file, model="whisper-1", **fields)


def wait_for_load(server, requests=0, live=0):
    for _ in range(100):
        health = json.load(begin(server, "/health", "GET").getresponse())
        if (health["requests"], health["live"]) == (requests, live):
            return
        time.sleep(0.05)
    pytest.fail(f"the server has {health}")


def live(server, **settings):
    settings = {"additional_headers": {"Authorization": "Bearer secret"}, "proxy": None} | settings
    return connect(f"ws://127.0.0.1:{server.port}/v1/audio/live", **settings)


def test_it_listens_on_loopback_and_another_address_needs_a_key(server, cli):
    assert {c.laddr.ip for c in server.process.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    refused = cli("serve", "--host", "0.0.0.0", env={"TRANSCRIBE_API_KEY": ""})
    assert (refused.returncode, "needs a key" in refused.stderr) == (1, True)
    assert "cannot listen" in cli("serve", "--port", server.port).stderr


def test_a_key_is_required_if_there_is_one(strict):
    with pytest.raises(openai.AuthenticationError):
        strict.client("wrong").audio.transcriptions.create(file=SAMPLE, model="whisper-1")
    with pytest.raises(InvalidStatus, match="401"):
        live(strict, additional_headers={})
    assert error_rate(SAMPLE_TEXT, transcribed(strict, SAMPLE).text) == 0


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.test"},
        {"Host": "["},
    ],
)
def test_a_page_from_another_origin_is_refused(server, headers):
    assert status(server, "/v1/models", "GET", Origin=server.url) == 200
    assert status(server, "/v1/models", "GET", **headers) == status(server, **headers) == 403
    if "Origin" in headers:
        with pytest.raises(InvalidStatus, match="403"):
            live(server, origin=headers["Origin"])


def test_a_request_cannot_name_a_file_or_make_the_decoder_open_one(server):
    with socket.create_server(("127.0.0.1", 0)) as trap:
        trap.setblocking(False)
        for target in (SAMPLE, f"http://127.0.0.1:{trap.getsockname()[1]}/a.flac"):
            for playlist in (
                f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{target}\n#EXT-X-ENDLIST\n",
                f"ffconcat version 1.0\nfile '{target}'\n",
            ):
                with pytest.raises(openai.BadRequestError):
                    transcribed(server, ("a.m3u8", playlist.encode()))
        with pytest.raises(BlockingIOError):
            trap.accept()
    named = f'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n{SAMPLE}\r\n--b--\r\n'
    assert status(server, body=named.encode()) == status(server, body=b"junk") == 400


def test_size_and_duration_are_limited(strict, tmp_path):
    assert status(strict, **{"Content-Length": str(10**12)}) == 413  # before any of it is sent
    assert status(strict, body=iter([OPENING, *[bytes(100_000)] * 11])) == 413
    for format, codec in (("flac", "flac"), ("aac", "aac")):
        with pytest.raises(openai.APIStatusError, match="longer than the limit") as caught:
            transcribed(strict, encode(tmp_path / f"a.{format}", silence(100), codec=codec))
        assert caught.value.status_code == 413


def test_the_queue_is_bounded_and_idle_clients_are_dropped(strict):
    stalled = [begin(strict, body=OPENING, **{"Content-Length": "9999"}) for _ in range(2)]
    with socket.create_connection(("127.0.0.1", strict.port), timeout=20) as headless:
        headless.sendall(b"GET / HT")
        wait_for_load(strict, requests=2)
        with pytest.raises(openai.RateLimitError):
            transcribed(strict, SAMPLE)
        assert [connection.getresponse().status for connection in stalled] == [408, 408]
        assert headless.recv(1) == b""
    assert transcribed(strict, SAMPLE).text


def test_live_streams_are_bounded_and_idle_ones_are_dropped(strict):
    with live(strict) as first:
        wait_for_load(strict, live=1)
        with live(strict) as second:
            assert json.loads(second.recv())["error"]["type"] == "rate_limit_error"
        assert "no audio came" in json.loads(first.recv())["error"]["message"]
    wait_for_load(strict)
    with live(strict) as large, pytest.raises(ConnectionClosedError):
        large.send(bytes(2 << 20))
        large.recv()
    wait_for_load(strict)


def test_short_requests_pass_a_long_one_whose_client_can_leave_without_a_trace(server, hour):
    leaving = begin(server, body=OPENING + hour.read_bytes() + b"\r\n--b--\r\n")
    assert error_rate(SAMPLE_TEXT, transcribed(server, SAMPLE).text) == 0
    wait_for_load(server, requests=1)
    leaving.close()
    with transcribed(server, hour, stream=True) as events:
        next(events)
    wait_for_load(server)
    assert any(server.process.cpu_percent(0.25) < 20 for _ in range(16))  # a window that is being encoded is finished
    assert not list(server.temporary.iterdir())
    assert not [file for file in server.process.open_files() if str(server.temporary) in file.path]


def test_shutdown_finishes_what_was_accepted_and_no_transcript_is_logged(tmp_path):
    long = encode(tmp_path / "a.flac", np.tile(samples_of(SAMPLE), 30), codec="flac")
    with serve("-m", "tiny") as server, ThreadPoolExecutor() as pool, live(server) as speaking:
        speaking.send(pcm(samples_of(SAMPLE)))
        first = speaking.recv()
        upload = pool.submit(transcribed, server, long, prompt="The morning train")
        wait_for_load(server, requests=1, live=1)
        server.process.send_signal(signal.SIGTERM)
        *updates, done = map(json.loads, [first, *speaking])
        assert error_rate(SAMPLE_TEXT, " ".join(u["text"] for u in updates if u["type"] == "final")) == 0
        assert done == {"type": "done"}
        assert upload.result().text.count("river") >= 28
        assert server.process.stdout.read() == ""
