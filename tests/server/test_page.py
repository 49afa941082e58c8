"""The page, in headless Chromium."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from serving import serve
from speech_data import SAMPLE, SAMPLE_TEXT, encode, error_rate, samples_of, silence

pytestmark = pytest.mark.slow

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (program := shutil.which("chromium")) and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    voice = np.concatenate([silence(1), samples_of(SAMPLE), silence(1)])
    wav = encode(tmp_path_factory.mktemp("voice") / "a.wav", voice, codec="pcm_s16le")
    fake = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[*fake, f"--use-file-for-fake-audio-capture={wav}%noloop"]
        )


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 900, "height": 620}), []
    page.on("pageerror", errors.append)
    yield page
    page.close()
    assert not errors


def test_a_dropped_file_gives_words_to_hear_and_subtitles(page, server, tmp_path):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(server.url)
    drop = """(bytes) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "<b>walk.flac"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(drop, list(SAMPLE.read_bytes()))
    expect(page.locator("#status")).to_contain_text("Done")
    assert error_rate(SAMPLE_TEXT, page.inner_text("#transcript")) == 0

    page.get_by_text("noon").click()
    assert 5.5 < page.evaluate("player.currentTime") < 7
    assert not page.evaluate("player.paused")
    page.screenshot(path=tmp_path / "page.png")
    with page.expect_download() as download:
        page.get_by_text("Download .srt").click()
    assert download.value.path().read_text().startswith("1\n00:00:00,")
    assert all(url.removeprefix("blob:").startswith(server.url) for url in requested if not url.startswith("data:"))


def test_a_bad_file_shows_its_error(page, server):
    page.goto(server.url)
    page.set_input_files("#file", {"name": "a.mp3", "mimeType": "audio/mpeg", "buffer": b"not audio"})
    expect(page.locator("#status.error")).to_contain_text("not audio or video")


def test_speaking_to_a_server_that_has_a_key(page):
    with serve("-m", "tiny", TRANSCRIBE_API_KEY="sécret") as server:
        page.goto(server.url)
        page.fill("#key", "sécret")
        page.click("#speak")
        expect(page.locator("#transcript")).to_contain_text("come out")
        page.click("#speak")
        expect(page.locator("#downloads")).to_contain_text(".vtt")
        assert error_rate(SAMPLE_TEXT, page.inner_text("#transcript")) < 0.2
        expect(page.locator("#player")).to_have_js_property("readyState", 4)


def test_a_second_click_during_the_permission_prompt_leaves_no_microphone_on(page, server):
    page.goto(server.url)
    page.evaluate("""() => {
        const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        Object.assign(window, { prompts: [], tracks: [] });
        navigator.mediaDevices.getUserMedia = async (wanted) => {
            await new Promise((allow) => prompts.push(allow));
            const stream = await open(wanted);
            tracks.push(...stream.getTracks());
            return stream;
        };
    }""")
    for count in (1, 2):
        page.click("#speak")
        page.wait_for_function(f"() => prompts.length === {count}")
    page.evaluate("() => prompts.forEach((allow) => allow())")
    expect(page.locator("#speak")).to_have_text("Stop")
    page.click("#speak")
    page.wait_for_function("() => tracks.length === 2 && tracks.every((track) => track.readyState === 'ended')")
