"""The one way in which a function is compiled.

Numba's public `cache=True` keeps stale code when a callee or constant in another file changes, fails on a damaged or
read-only cache, and loads the whole compiler to run finished code. This file mends that, and spares lean code needless
passes of LLVM, through private names, so pyproject.toml bounds Numba's version and tests/test_compiled.py checks each
of these behaviours.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, update_wrapper
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.core.types import unliteral
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# In compiled code, where narrow and unsigned integers would otherwise spread their type.
int64 = cast(Callable[[Any], int], np.int64)
_intrinsic = cast(Callable[[Any], Callable[..., Any]], intrinsic)  # callers do not pass the typing context


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that threads overlap."""
    return _compiled(function, cached=True, nogil=True)


def lean_kernel(function: Function) -> Function:
    """A kernel that makes and returns no array. It counts no references, so it compiles and runs faster."""
    return _compiled(function, cached=True, nogil=True, **_lean())


def subroutine(function: Function) -> Function:
    """A part of lean kernels, compiled into them. Python cannot call it."""
    return _compiled(function, cached=False, no_cpython_wrapper=True, forceinline=True, **_lean())


def _lean() -> dict[str, Any]:
    return {"_nrt": False, "no_cfunc_wrapper": True, "pipeline_class": _LeanCompiler}


@_intrinsic
def load_unchecked(typing_context: Any, data: Any, at: Any, kind: Any) -> Any:
    """In compiled code: the integer of NumPy type `kind` at byte `at`, in the machine's byte order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.gep(context.make_array(data)(context, builder, arguments[0]).data, [arguments[1]])
        return builder.load(builder.bitcast(start, context.get_value_type(kind.dtype).as_pointer()), align=1)

    return (kind.dtype(data, numba.int64, kind), generate) if data.layout == "C" and data.dtype == numba.uint8 else None


@_intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """In compiled code: begin to load an item of a contiguous array into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        to_read, into_all_caches, as_data = map(cgutils.int32_t, (0, 3, 1))
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(item, cgutils.voidptr_t), to_read, into_all_caches, as_data])

    return numba.void(array, numba.int64), generate


@_intrinsic
def swap_bytes(typing_context: Any, number: Any) -> Any:
    """In compiled code: an integer in the other byte order."""
    return number(number), lambda context, builder, signature, arguments: builder.bswap(arguments[0])


class _Lazy:
    """Stands for Numba's dispatcher until that is needed. A run calls few of the functions that it imports."""

    def __init__(self, function: Callable[..., Any], cached: bool, options: dict[str, Any]) -> None:
        self.py_func, self._cached, self._options = function, cached, options
        self._dispatcher: Any = None
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    @property
    def _numba_type_(self) -> Any:
        """By this, compiled code can call it."""
        return self.dispatcher._numba_type_

    @property
    def dispatcher(self) -> Any:
        """Two threads may each make one, which does no harm. A lock could cross with that of the compiler."""
        if self._dispatcher is None:
            self._dispatcher = self._new_dispatcher()
        return self._dispatcher

    def _new_dispatcher(self) -> Any:
        dispatcher: Any = numba.njit(error_model="numpy", **self._options)(self.py_func)
        # Numba would compile a callee once more for each literal that it is given.
        template = dispatcher.get_call_template
        dispatcher.get_call_template = lambda arguments, named: template(tuple(map(unliteral, arguments)), named)
        dispatcher._compilation_chain_init_hook = lambda: None  # it searches all packages for Numba's extensions
        if self._cached:
            # Numba caches beside the source, or else in the user's folder. With neither writable, each run compiles.
            with suppress(RuntimeError):
                dispatcher._cache = _Cache(self.py_func)
                dispatcher._cache.counts_references = self._options.get("_nrt", True)
        return dispatcher


def _compiled(function: Function, cached: bool, **options: Any) -> Function:
    return cast(Function, _Lazy(function, cached, options))


class _Library(JITCodeLibrary):
    """Numba would optimise each function three times over, to prune reference counts that lean code does not have."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes, builder = self._codegen._function_pass_manager()
        for function in module.functions:
            if not function.is_declaration:
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _InlinedLibrary(_Library):
    """That of a subroutine, which needs no machine code of its own."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class _LeanCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        kind = _InlinedLibrary if self.state.flags.no_cpython_wrapper else _Library
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _Stored(CompileResultCacheImpl):
    """Finished code, loaded without what only the compiler needs."""

    def reduce(self, compiled: Any) -> Any:
        *parts, environments = super().reduce(compiled)
        # Each would import its callee's module, such as Numba's own for text. Only one with constants is ever read.
        return *parts, tuple(environment for environment in environments if environment.consts)

    def rebuild(self, context: Any, stored: Any) -> Any:
        (name, kind, (machine_code, bitcode)), description, *parts = stored
        # The bitcode is for kernels that call this one. Numba would parse it at once, to list its symbols.
        context.codegen()._engine._defined_symbols.add(description.llvm_cpython_wrapper_name)
        compiled = super().rebuild(context, ((name, kind, (machine_code, _no_bitcode())), description, *parts))
        compiled.library._get_module_for_linking = partial(llvm.parse_bitcode, bitcode)
        return compiled


@cache
def _no_bitcode() -> bytes:
    return llvm.parse_assembly("").as_bitcode()


class _Cache(FunctionCache):
    """Numba's cache, but never a cause of failure, and renewed when anything that a kernel uses changes."""

    _impl_class, counts_references = _Stored, True

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _digest(self._py_func.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba would first import all of its compiler, and SciPy: a third of a second. Finished code needs at
            # most the runtime, as long as it hashes no text.
            if self.counts_references:
                rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


@cache
def _digest(module: str) -> str:
    """Of a module's source, and the constants and other modules' kernels that its compiled functions use."""
    names = vars(sys.modules[module])
    functions = [value.py_func for value in list(names.values()) if isinstance(value, _Lazy)]
    used = {name for function in functions if function.__module__ == module for name in function.__code__.co_names}
    digest = sha256(Path(names["__file__"]).read_bytes())
    for value in (names.get(name) for name in sorted(used)):
        if isinstance(value, np.ndarray):
            digest.update(value.tobytes())
        elif isinstance(value, int | float | np.generic):
            digest.update(repr(value).encode())
    for other in sorted({function.__module__ for function in functions} - {module}):
        digest.update(_digest(other).encode())
    return digest.hexdigest()
