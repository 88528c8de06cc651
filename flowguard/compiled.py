"""How flowguard uses Numba.

Compiled code allocates nothing: it is handed every array that it needs. That lets Numba drop
reference counting, which otherwise costs more than the work. It checks no bounds either, unless
NUMBA_BOUNDSCHECK=1 is set, so it must check lengths itself.
"""

import functools
import hashlib
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import caching, event
from numba.extending import register_jitable
from numpy.typing import NDArray

from flowguard.files import user_folder

type Array = NDArray[Any]
type Record = Any  # one element of a structured array, whose fields Numba shows as attributes

_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(r"^from (flowguard[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def record(**fields: Any) -> np.dtype[np.void]:
    """Declare a structured type. A field is a type, or a pair of type and shape."""
    return np.dtype(list(fields.items()), align=True)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk."""
    numba.config.CACHE_DIR = str(cache_root() / _fingerprint(function.__module__))
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    if _can_cache():  # Numba would fall back to a folder with no fingerprint
        dispatcher._cache = _QuickCache(function)
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that kernels call, when it is too large or too rare to inline."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


class _QuickCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba readies its whole compiler before it looks in the cache, which is half of a short run's time.

    Kernels that allocate nothing need none of that, and a miss readies the compiler anyway.
    """

    def load_overload(self, signature: object, context: object) -> object:
        return self._load_overload(signature, context)


def cache_root() -> Path:
    if chosen := os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("CACHE_DIRECTORY"):
        return Path(chosen)
    return user_folder("XDG_CACHE_HOME", ".cache")


@functools.cache
def _can_cache() -> bool:
    try:
        cache_root().mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(cache_root(), os.W_OK)


@functools.cache
def _source_and_imports(module: str) -> tuple[bytes, list[str]]:
    path = _ROOT / f"{module.replace('.', '/')}.py"
    if not path.exists():
        return b"", []
    source = path.read_bytes()
    imports = []
    for origin, names in _IMPORT.findall(source.decode()):
        imports += [origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))]
    return source, imports


@functools.cache
def _fingerprint(module: str) -> str:
    """Hash a module with all that it imports: Numba's own cache misses a change in another file."""
    digest = hashlib.sha256(f"{numba.config.BOUNDSCHECK}".encode())
    modules = [module]
    for name in modules:
        source, imports = _source_and_imports(name)
        digest.update(source)
        modules += [found for found in dict.fromkeys(imports) if found not in modules]
    return digest.hexdigest()[:16]


class _CompileNotice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, _: object) -> None:
        if not self.given:
            self.given = True
            outcome = "the result is kept in %s" if _can_cache() else "set NUMBA_CACHE_DIR, as %s is not writable"
            logging.getLogger(__name__).info("compiling for this machine; " + outcome, cache_root())

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileNotice())
