import logging
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from speech_data import SAMPLE
from transcribe import Segment, Word, cli
from transcribe.models.family import Abilities
from transcribe.options import Options
from transcribe.pipeline.transcription import Transcription


class Parrot:
    """In place of a model: it hears the recording's name and its channel, and so costs no time."""

    def __init__(self):
        self.plans, self.loaded, self.options, self.heard = {}, None, None, []
        self.abilities = Abilities()
        self.midway = lambda: None  # is called after each recording's first segment

    def load(self, **settings):
        self.loaded = settings
        return nullcontext(self)

    def transcribe_many(self, recordings, **options):
        self.options = Options(**options)
        return (Transcription(name, self.options, self._events(name), lambda: None) for name in recordings)

    def _events(self, name):
        self.heard.append(name)
        yield spoken(f"This is {Path(name).name} on channel {self.options.channel}.", 0)
        self.midway()
        yield spoken("The end.", 10)


def spoken(text, start):
    words = tuple(Word(start + at, start + at + 1, word, 1) for at, word in enumerate(text.split()))
    return Segment(start, words[-1].end, text, "en", 1, words)


@pytest.fixture
def main(tmp_path, monkeypatch, capfd):
    """Runs the command line in this process, in a folder that has a.flac."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    shutil.copy(SAMPLE, "a.flac")

    def main(*arguments):
        monkeypatch.setattr(sys, "argv", ["transcribe", *map(str, arguments)])
        monkeypatch.setattr(logging.getLogger("transcribe"), "handlers", [])
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
        with pytest.raises(SystemExit) as exit:
            cli.main()
        out, err = capfd.readouterr()
        return SimpleNamespace(status=exit.value.code or 0, out=out, err=err)

    return main


@pytest.fixture
def parrot(monkeypatch, empty_cache):
    parrot = Parrot()
    monkeypatch.setattr("transcribe.cli.batch.load", parrot.load)
    return parrot
