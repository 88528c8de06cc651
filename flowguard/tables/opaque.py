"""Copy records as plain bytes. NumPy would copy structured ones a field at a time, which is far slower."""

from collections.abc import Iterable

import numpy as np

from flowguard.compiled import Array


def opaque(kind: np.dtype[np.void]) -> np.dtype[np.void]:
    return np.dtype((np.void, kind.itemsize))


def joined(kind: np.dtype[np.void], runs: Iterable[Array]) -> Array:
    plain = opaque(kind)
    return np.concatenate([np.empty(0, plain), *(run.view(plain) for run in runs)]).view(kind)
