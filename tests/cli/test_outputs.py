from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcribe.cli import arguments
from transcribe.cli.inputs import Input
from transcribe.cli.outputs import distinct_stems, partial_path


def stems(*paths):
    return distinct_stems([Input(path, Path(Path(path).name)) for path in paths])


def test_names_grow_only_as_far_as_they_must():
    assert stems("a/x.mp3", "a/y.mp3", "a/y.wav", "a/z.wav", "b/z.wav") == ["x", "y.mp3", "y.wav", "a/z.wav", "b/z.wav"]


NAMES = st.lists(
    st.sampled_from(["a", "A", ".wav", ".mp3", ".partial", ".2", "/b", "é", "e\u0301"]), min_size=1, max_size=4
)


@given(st.lists(NAMES.map(lambda parts: "in/x" + "".join(parts)), min_size=1, max_size=12, unique=True))
def test_two_inputs_never_share_an_output_even_where_case_is_ignored(paths):
    finals = [Path(f"{stem}.txt") for stem in stems(*paths)]
    outputs = [str(path).lower().replace("e\u0301", "é") for path in (*finals, *map(partial_path, finals))]
    assert len(set(outputs)) == 2 * len(paths)
    assert not any(path.is_absolute() or ".." in path.parts for path in finals)


@pytest.mark.parametrize(("text", "value"), [("90", 90), ("1:30", 90), ("1:02:03.5", 3723.5), ("00:00:01,250", 1.25)])
def test_times(text, value):
    assert arguments.seconds(text) == value


@pytest.mark.parametrize("text", ["", "-1", "1:2:3:4", "nan", "soon"])
def test_what_is_not_a_time(text):
    with pytest.raises(ValueError, match="not a time"):
        arguments.seconds(text)
