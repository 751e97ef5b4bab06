"""A quick reader for the bulk of a large matrix: rows of a few labels and then plain decimals.

It gives up at anything else, and the general reader takes over and words the message. A number is
read only where one division rounds it correctly (Clinger 1990), so both readers give the same bits.
"""

import numpy as np
from numba import njit, uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]

_NEWLINE, _RETURN, _QUOTE, _MINUS, _POINT, _ZERO, _N, _A = b'\n\r"-.0NA'
_POWERS = 10 ** np.arange(19, dtype=np.uint64)
_PADDING = 64  # A number is read in words of 8 bytes, up to this far past the end of its row.

# Counting references to the arrays would take as long as the reading.
_kernel = njit(cache=True, error_model="numpy", forceinline=True, _nrt=False)


def scan(
    body: Bytes, delimiter: str, n_labels: int, n_numbers: int
) -> tuple[bytes, NDArray[np.float64]] | None:
    """Each row's labels as lines of text, and the numbers with shape (n_numbers, n_rows)."""
    end = len(body)
    while end and body[end - 1] in (_NEWLINE, _RETURN):
        end -= 1
    ends = _row_ends(body[:end])
    if len(ends) * n_numbers > end:
        return None
    starts = np.concatenate([[0], ends[:-1] + 1])
    values = np.empty((n_numbers, len(ends)))
    label_ends = np.empty_like(ends)
    # The last rows are read from a padded copy.
    inner = int(np.searchsorted(ends, end - _PADDING))
    tail = np.concatenate([body[starts[inner] : end], np.full(_PADDING, _NEWLINE, np.uint8)])
    for text, first, last in (body, 0, inner), (tail, inner, len(ends)):
        offset = starts[first]
        words = np.ndarray(max(0, len(text) - 7), "<u8", text, strides=(1,))
        words.flags.writeable = False
        view = text.view()
        view.flags.writeable = False  # One type of argument, so one compilation.
        rows = starts[first:last] - offset
        if not _scan_rows(view, words, ord(delimiter), n_labels, rows, first, label_ends, values):
            return None
        label_ends[first:last] += offset
    spans = zip(starts.tolist(), label_ends.tolist(), strict=True)
    return b"\n".join(body.data[start:stop] for start, stop in spans) + b"\n", values


@njit(cache=True)
def _row_ends(text: Bytes) -> NDArray[np.intp]:
    ends = []
    for start in range(0, len(text), 256):
        piece = text[start : start + 256]
        found = False
        for at in range(len(piece)):  # No branch, so that it compares many bytes at once.
            found |= piece[at] == _NEWLINE
        if found:
            for at in range(len(piece)):
                if piece[at] == _NEWLINE:
                    ends.append(start + at)
    ends.append(len(text))
    return np.array(ends)


@_kernel
def _leading_digits(word: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The value and the number of the digits that 8 bytes start with."""
    digits = word ^ uint64(0x3030303030303030)
    others = ((digits + uint64(0x7676767676767676)) | digits) & uint64(0x8080808080808080)
    length = uint64(8)
    if others:
        length = uint64(trailing_zeros(others)) >> uint64(3)
        half = uint64(32) - uint64(4) * length  # In two steps: a shift by 64 is undefined.
        digits = (digits << half) << half
    # Join neighbouring digits into pairs, then fours, then all eight.
    digits = (digits * uint64(10) + (digits >> uint64(8))) & uint64(0x00FF00FF00FF00FF)
    digits = (digits * uint64(100) + (digits >> uint64(16))) & uint64(0x0000FFFF0000FFFF)
    return (digits * uint64(10000) + (digits >> uint64(32))) & uint64(0xFFFFFFFF), length


@_kernel
def _number(text: Bytes, words: Words, at: np.uint64) -> tuple[float, np.uint64]:
    """The number at `at` and the position after it. One that is not read leaves `at` as it is."""
    one = uint64(1)
    negative = text[at] == _MINUS
    end = at + uint64(negative)
    mantissa, length = _leading_digits(words[end])
    if length == 0:
        return np.nan, at + uint64(2 * (text[at] == _N and text[at + one] == _A))
    end += length
    decimals = uint64(0)
    if text[end] == _POINT:
        end += one
        more = uint64(8)
        while more == 8:
            digits, more = _leading_digits(words[end])
            decimals += more
            if length + decimals > 18:
                return np.nan, at
            mantissa = mantissa * _POWERS[more] + digits
            end += more
    if mantissa > uint64(1 << 53):
        return np.nan, at
    value = float(np.int64(mantissa)) / float(np.int64(_POWERS[decimals]))
    return -value if negative else value, end


@_kernel
def _scan_rows(
    text: Bytes,
    words: Words,
    delimiter: int,
    n_labels: int,
    starts: NDArray[np.intp],
    first_row: int,
    label_ends: NDArray[np.intp],
    values: NDArray[np.float64],
) -> bool:
    one = uint64(1)
    for row in range(first_row, first_row + len(starts)):
        at, seen, quoted = uint64(starts[row - first_row]), 0, False
        while True:
            if text[at] == _NEWLINE:
                return False
            quoted ^= text[at] == _QUOTE
            seen += text[at] == delimiter and not quoted
            if seen == n_labels:
                break
            at += one
        label_ends[row] = at
        for column in range(len(values)):
            if text[at] != delimiter:
                return False
            values[column, row], at = _number(text, words, at + one)
        at += uint64(text[at] == _RETURN)
        if text[at] != _NEWLINE:
            return False
    return True
