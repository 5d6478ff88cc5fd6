"""Arrays that grow."""

import numpy as np


def grown(array: np.ndarray, rows: int) -> np.ndarray:
    """The array if it has so many rows, or else a copy with twice as many. Zeros cost no memory until written."""
    return array if len(array) >= rows else padded(array, 2 * rows)


def padded(array: np.ndarray, rows: int) -> np.ndarray:
    larger = np.zeros(rows, array.dtype)
    larger[: len(array)].view(np.uint8)[:] = array.view(np.uint8)  # field by field is ten times slower
    return larger
