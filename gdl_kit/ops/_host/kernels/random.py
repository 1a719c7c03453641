"""SplitMix64 (Steele, Lea and Flood, 2014), with the state passed along by value.

Giving each walk or node its own stream makes a result independent of the number of threads.
"""

import numpy as np

from gdl_kit.ops._host.kernels import inlined, kernel

_STEP = np.uint64(0x9E3779B97F4A7C15)


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def stream(seed: int, number: int) -> np.uint64:
    """The first state of a seed's `number`-th stream."""
    return _mix(np.uint64(seed) + np.uint64(number) * _STEP)


@inlined
def uniform(state: np.uint64) -> tuple[np.uint64, float]:
    """The next state, and a number in [0, 1)."""
    state = state + _STEP
    return state, float(np.int64(_mix(state) >> np.uint64(11))) * 2.0**-53


@inlined
def below(state: np.uint64, bound: int) -> tuple[np.uint64, int]:
    """The next state, and an integer in [0, bound)."""
    state, fraction = uniform(state)
    return state, int(fraction * bound)


@kernel
def fill_mask(seed: int, p: float, out: np.ndarray) -> None:
    """0 with probability `p`, and otherwise `1 / (1 - p)`. No step needs the one before it."""
    start, bound = stream(seed, 0), np.uint64(p * 2.0**63)
    kept, dropped = out.dtype.type(1 / (1 - p)), out.dtype.type(0)
    for i in range(len(out)):
        bits = _mix(start + np.uint64(i + 1) * _STEP) >> np.uint64(1)
        out[i] = kept if bits >= bound else dropped
