"""The one way in which a function is compiled."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

# In compiled code. Numba compiles a callee once more for a variable that starts as a literal.
int64 = cast(Callable[[Any], int], np.int64)


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that threads overlap."""
    return _compiled(function, cached=True, nogil=True)


def lean_kernel(function: Function) -> Function:
    """A kernel that makes and returns no array. It counts no references, so it compiles and runs faster."""
    return _compiled(function, cached=True, nogil=True, _nrt=False, no_cfunc_wrapper=True)


def subroutine(function: Function) -> Function:
    """A part of lean kernels, compiled into them. Python cannot call it."""
    return _compiled(
        function, cached=False, _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True
    )


def _compiled(function: Function, cached: bool, **options: Any) -> Function:
    dispatcher: Any = numba.njit(error_model="numpy", **options)(function)
    if cached:
        # Numba caches beside the source, or else in the user's cache folder. With neither writable, each run compiles.
        with suppress(RuntimeError):
            dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


class _Cache(FunctionCache):
    """Numba's cache, but never a cause of failure, and renewed when a kernel in an imported file changes."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        files = sorted(_compiled_files(self._py_func, set()))
        return super()._index_key(signature, codegen), sha256(b"".join(map(Path.read_bytes, files))).hexdigest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba would first import all of its compiler, and SciPy: a third of a second. Finished code needs only
            # the runtime, as long as it hashes no text.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def _compiled_files(function: Callable[..., Any], found: set[Path]) -> set[Path]:
    if (path := Path(inspect.getfile(function))) not in found:
        found.add(path)
        for imported in filter(is_jitted, list(function.__globals__.values())):
            _compiled_files(imported.py_func, found)
    return found
