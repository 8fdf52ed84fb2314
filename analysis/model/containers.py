"""The engine's heap, ring and random numbers. Each lives in one array of integers, and knows nothing of AWS."""

import math

import numpy as np
from numpy.typing import NDArray

from analysis.model.compiled import compiled
from experiment.arrays import Integers

_HIGHEST = np.iinfo(np.int64).max
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)  # Knuth's MMIX generator
_KEPT_BITS = 40  # the generator's low bits are not random
_DROPPED_BITS = np.uint64(64 - _KEPT_BITS)
# A distribution is tabulated by rarity: the value at rarity r is exceeded by a share exp(-r) of the draws.
_RARITY_STEP = 1 / 64
RARITIES = np.arange(0, _KEPT_BITS * math.log(2) + 3 * _RARITY_STEP, _RARITY_STEP)


def new_heap(room: int) -> Integers:
    """An empty min-heap. Cell 0 holds its length, and cell 1 its lowest key."""
    heap = np.empty(room + 2, np.int64)
    heap[:2] = 0, _HIGHEST
    return heap


@compiled
def push(heap: Integers, key: int) -> None:
    heap[0] = place = heap[0] + 1
    while place > 1 and heap[place >> 1] > key:
        heap[place] = heap[place >> 1]
        place >>= 1
    heap[place] = key


@compiled
def pop(heap: Integers) -> int:
    """Removes and returns the lowest key.

    The gap that it leaves sinks to the bottom before the last key rises into it, which spares a branch at each level.
    """
    lowest, length = heap[1], heap[0]
    last, heap[length] = heap[length], _HIGHEST
    heap[0], place = length - 1, 1
    if length > 1:
        while 2 * place < length:
            child = 2 * place + (heap[2 * place + 1] < heap[2 * place])
            heap[place] = heap[child]
            place = child
        while place > 1 and heap[place >> 1] > last:
            heap[place] = heap[place >> 1]
            place >>= 1
        heap[place] = last
    return int(lowest)


def new_ring(room: int) -> Integers:
    """An empty first-in, first-out ring buffer. Cells 0 and 1 count the values that have left and entered."""
    return np.zeros(2 + (1 << room.bit_length()), np.int64)


@compiled
def is_empty(ring: Integers) -> bool:
    return bool(ring[0] == ring[1])


@compiled
def enter(ring: Integers, value: int) -> None:
    ring[2 + (ring[1] & (len(ring) - 3))] = value
    ring[1] += 1


@compiled
def first(ring: Integers) -> int:
    return _HIGHEST if is_empty(ring) else int(ring[2 + (ring[0] & (len(ring) - 3))])


@compiled
def leave(ring: Integers) -> int:
    value = first(ring)
    ring[0] += 1
    return value


def new_random(seed: int) -> NDArray[np.uint64]:
    return np.random.SeedSequence(seed).generate_state(1, np.uint64).astype(np.uint64)


@compiled
def uniform(random: NDArray[np.uint64]) -> float:
    """A uniform random number, at least 0 and below 1."""
    random[0] = random[0] * _MULTIPLIER + _INCREMENT
    return float(random[0] >> _DROPPED_BITS) / (1 << _KEPT_BITS)


@compiled
def exponential(random: NDArray[np.uint64]) -> float:
    """An exponential random number with a mean of 1."""
    return -math.log(1 - uniform(random))


@compiled
def draw(random: NDArray[np.uint64], table: NDArray[np.float64]) -> float:
    """A random value from a distribution's table, which holds one fixed value, or a value for each of `RARITIES`."""
    if len(table) == 1:
        return float(table[0])
    place = exponential(random) / _RARITY_STEP
    below = int(place)
    return float(table[below] + (place - below) * (table[below + 1] - table[below]))
