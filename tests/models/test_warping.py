import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from transcribe.models.warping import first_frames
from transcribe.models.whisper.alignment import spans_in


def by_the_textbook(gain):
    paths = {(0, 0): (gain[0, 0], [0])}
    for row, frame in list(np.ndindex(gain.shape))[1:]:
        earlier = [(row - 1, frame - 1), (row - 1, frame), (row, frame - 1)]
        total, starts = max(paths[cell] for cell in earlier if cell in paths)
        paths[row, frame] = (total + gain[row, frame], starts + [frame] * (len(starts) == row))
    return paths[gain.shape[0] - 1, gain.shape[1] - 1][1]


@given(st.integers(1, 8), st.integers(1, 20), st.integers(0, 999))
def test_the_path_is_the_best_one(rows, frames, seed):
    gain = np.random.default_rng(seed).standard_normal((rows, frames))
    assert first_frames(gain) == by_the_textbook(gain)


def test_a_pause_belongs_to_neither_token():
    attention = np.zeros((2, 200), np.float32)
    attention[0, :10], attention[1, 10:], attention[1, 150:160] = 0.1, 1e-4, 0.1
    (_, first_end), (second_start, _) = spans_in(attention, 4)
    assert first_end <= 16
    assert 145 <= second_start <= 152
