"""Dynamic time warping."""

import numpy as np
from numpy.typing import NDArray


def first_frames(gain: NDArray[np.floating]) -> list[int]:
    """Where each row begins on the best path through (rows, frames), from the first cell to the last.

    The path steps right, down or diagonally, and collects the gain of each cell that it visits.
    """
    rows, frames = gain.shape
    gain = gain.astype(np.float64)  # first, since a sum that converts as it goes is slower
    through = np.cumsum(gain, axis=1)
    before = through - gain
    best = np.empty((rows, frames))  # the best total on reaching a cell
    entering = np.full((rows, frames), -np.inf)  # the best total on entering a row there, less the row's gain so far
    entering[0, 0] = 0
    for row in range(rows):
        if row:
            entering[row, 0] = best[row - 1, 0]
            np.maximum(best[row - 1, 1:], best[row - 1, :-1], out=entering[row, 1:])
            entering[row] -= before[row]
        best[row] = np.maximum.accumulate(entering[row]) + through[row]
    starts, frame = [0] * rows, frames - 1
    for row in range(rows - 1, 0, -1):
        starts[row] = frame = int(entering[row, : frame + 1].argmax())
        if frame and best[row - 1, frame - 1] >= best[row - 1, frame]:
            frame -= 1
    return starts
