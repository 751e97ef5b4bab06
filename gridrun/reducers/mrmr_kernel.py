"""Entropies of binned variables, counted on bit sets and summed in integers.

A variable is one bit set of lines for each bin, so a cell of a joint histogram is the population
count of an AND. Arrays of variables have shape (bins, words, variables), which lets the compiler
treat several variables in one instruction.
"""

from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gridrun.arrays import Floats

Bits = NDArray[np.uint64]
Integers = NDArray[np.int64]

# Logarithms are held in fixed point, with this many units to one nat.
UNITS = 2**40


@cache
def count_log_counts(n_samples: int) -> Integers:
    """c log c for each count c from 0 to `n_samples`, in `UNITS`.

    Only the logarithms of primes are rounded, so log(ab) is exactly log(a) + log(b), and entropies
    that are equal on paper are equal here.
    """
    logs = np.zeros(n_samples + 1, dtype=np.int64)
    for prime in range(2, n_samples + 1):
        power = n_samples + 1 if logs[prime] else prime
        while power <= n_samples:
            logs[power::power] += round(np.log(prime) * UNITS)
            power *= prime
    return logs * np.arange(n_samples + 1)


def binned(block: Floats, bins: int) -> Bits:
    """Cut each column into `bins` of equal width over its range. A bin includes its lower edge."""
    low = block.min(axis=0)
    width = block.max(axis=0) - low
    bits = np.zeros((bins, (len(block) + 63) // 64, block.shape[1]), dtype=np.uint64)
    _set_bits(block, low, np.where(width > 0, width, 1), bits)
    return bits


def joint_entropy(variables: Bits, other: Bits, n_samples: int) -> Integers:
    """H(variable, other) for each variable, times `n_samples * UNITS`.

    `other` is a single variable, of shape (bins, words).
    """
    table = count_log_counts(n_samples)
    entropies = np.full(variables.shape[2], table[n_samples])
    counts = np.empty(variables.shape[2], dtype=np.uint64)
    _subtract_cells(variables, np.ascontiguousarray(other), table, counts, entropies)
    return entropies


def entropy(variables: Bits, n_samples: int) -> Integers:
    """H(variable) for each variable, times `n_samples * UNITS`."""
    constant = ~np.zeros((1, variables.shape[1]), dtype=np.uint64)
    return joint_entropy(variables, constant, n_samples)


@njit(cache=True, error_model="numpy")
def _set_bits(block: Floats, low: Floats, width: Floats, bits: Bits) -> None:
    bins = bits.shape[0]
    for line in range(block.shape[0]):
        bit = np.uint64(1) << np.uint64(line % 64)
        for column in range(block.shape[1]):
            place = int((block[line, column] - low[column]) * bins / width[column])
            bits[max(0, min(place, bins - 1)), line // 64, column] |= bit


@njit(cache=True)
def _subtract_cells(
    variables: Bits, other: Bits, table: Integers, counts: Bits, entropies: Integers
) -> None:
    bins, words, n_variables = variables.shape
    for own_bin in range(bins):
        for other_bin in range(other.shape[0]):
            for column in range(n_variables):
                counts[column] = 0
            for word in range(words):
                lines = other[other_bin, word]
                for column in range(n_variables):
                    counts[column] += _population(variables[own_bin, word, column] & lines)
            for column in range(n_variables):
                entropies[column] -= table[counts[column]]


@njit(cache=True)
def _population(word: np.uint64) -> np.uint64:
    """The number of set bits. LLVM knows this idiom, and emits one instruction for it."""
    pairs = np.uint64(0x3333333333333333)
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)
