"""Through the official client, against a real server on loopback."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from websockets.sync.client import connect

import transcribe
from speech_data import GERMAN, SAMPLE, SAMPLE_TEXT, SPANISH, STORY, error_rate, pcm, samples_of


@pytest.fixture
def create(server):
    return lambda file=SAMPLE, model="whisper-1", **fields: server.client().audio.transcriptions.create(
        file=file, model=model, **fields
    )


def test_each_format_is_what_the_library_gives(create, tiny):
    result = tiny.transcribe(SAMPLE, word_timestamps=True)
    assert create().text == create(model="whisper-tiny", response_format="text").strip() == result.text
    assert create().usage.seconds == 9
    for format in ("srt", "vtt"):
        assert create(response_format=format) == transcribe.format_result(result, format)


def test_verbose_json_fits_the_clients_own_schema(create, tiny):
    reply, result = create(response_format="verbose_json"), tiny.transcribe(SAMPLE)
    type(reply).model_validate(reply.to_dict())
    assert (reply.language, reply.duration, reply.words) == ("english", result.duration, None)
    assert [(s.start, s.end) for s in reply.segments] == [(s.start, s.end) for s in result.segments]
    assert "".join(segment.text for segment in reply.segments).strip() == reply.text
    timed = create(response_format="verbose_json", timestamp_granularities=["word"])
    assert ([word.word for word in timed.words], timed.segments) == (timed.text.split(), None)


@pytest.mark.filterwarnings("ignore:deprecated")
def test_language_prompt_and_translation_reach_the_model(server, create, tiny):
    assert (
        create(language="de", prompt="Züge.").text
        == tiny.transcribe(SAMPLE, language="de", initial_prompt="Züge.").text
    )
    assert "morning train" in create(prompt="We went for a walk. " * 900, temperature=0.001).text
    translated = server.client().audio.translations.create(file=SPANISH, model="whisper-1")
    assert translated.text == tiny.transcribe(SPANISH, task="translate").text


def test_streamed_deltas_add_up_to_the_text(create):
    *deltas, done = create(STORY, stream=True)
    assert {event.type for event in deltas} == {"transcript.text.delta"}
    assert (done.type, len(deltas) > 3) == ("transcript.text.done", True)
    assert "".join(event.delta for event in deltas) == done.text == create(STORY).text


def test_models_are_listed(server):
    assert [model.id for model in server.client().models.list()] == ["whisper-tiny", "whisper-1"]
    assert server.client().models.retrieve("whisper-1").object == "model"
    with pytest.raises(openai.NotFoundError):
        server.client().models.retrieve("gpt")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"file": ("a.mp3", b"not audio")}, 400, "not audio or video"),
        ({"file": ("a.wav", b"")}, 400, "it is empty"),
        ({"model": "openai/whisper-base"}, 404, "is not served here"),
        ({"language": "klingon"}, 400, "unknown language"),
        ({"temperature": 3}, 400, "from 0 to 1"),
        ({"temperature": "warm"}, 400, "must be a number"),
        ({"response_format": "diarized_json"}, 400, "Choose from"),
        ({"timestamp_granularities": ["word"]}, 400, "verbose_json"),
    ],
)
def test_errors_have_openais_shape(create, fields, status, cause, stream):
    with pytest.raises(openai.APIStatusError) as caught:
        create(**fields, stream=stream)
    assert (caught.value.status_code, caught.value.type) == (status, "invalid_request_error")
    assert cause in caught.value.body["message"]


def test_concurrent_clients_each_get_their_own_text(create):
    files = [SAMPLE, GERMAN, SPANISH, STORY]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda file: create(file).text, files * 4)) == [create(file).text for file in files] * 4


def test_live_audio_over_the_websocket(server):
    with connect(
        f"ws://127.0.0.1:{server.port}/v1/audio/live?sample_rate=32000&include=subtitles", proxy=None
    ) as socket:
        data = pcm(samples_of(SAMPLE).repeat(2))
        for at in range(0, len(data), 9999):
            socket.send(data[at : at + 9999])
        socket.send("end")
        *updates, done = map(json.loads, socket)
    assert error_rate(SAMPLE_TEXT, " ".join(update["text"] for update in updates if update["type"] == "final")) == 0
    assert (done["type"], "morning train" in done["subtitles"]["vtt"]) == ("done", True)
