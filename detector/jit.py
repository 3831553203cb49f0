"""Compile the per-packet loops with Numba, and keep the machine code between runs."""

import hashlib
import inspect
import logging
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from detector.kernel_cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

CACHE_LINE = 64
_UNUSABLE_FILE = (OSError, EOFError, ImportError, pickle.UnpicklingError)

log = logging.getLogger(__name__)
cache_fillers: list[Callable[[], object]] = []
"""Called when a kernel is not in the cache. What they leave undone is compiled in this process."""


def kernel(function: Function) -> Function:
    """Compile `function`, which may use kernels of its own folder and `detector.packets`."""
    return _compiled(function)


def lean_kernel(function: Function) -> Function:
    """A kernel that makes no arrays, nor do those that it calls, and so counts no references."""
    return _compiled(function, _nrt=False)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_context: Any, array: Any, index: Any, offset: Any) -> Any:
    """In a kernel: start to fetch byte `offset` of `array[index]`. A wrong index does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows = context.make_array(signature.args[0])(context, builder, arguments[0])
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        row = builder.bitcast(builder.gep(rows.data, [arguments[1]]), byte)
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        builder.call(hint, [builder.gep(row, [arguments[2]]), word(0), word(3), word(1)])

    return numba.void(array, numba.int64, numba.int64), generate


def _compiled(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(error_model="numpy", forceinline=True, **options)(function)
    dispatcher._cache = _NoCache()
    if folder := _cache_folder(Path(inspect.getfile(function)).parent):
        numba.config.CACHE_DIR = str(folder)
        with suppress(RuntimeError):  # Numba could not write there after all
            dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


class _OnlyInOurFolder(CompileResultCacheImpl):  # type: ignore[misc]
    """Uses `CACHE_DIR` alone. Numba would go on to folders whose owners nobody has checked."""

    _locator_classes = CompileResultCacheImpl._locator_classes[:1]


class _Cache(FunctionCache):  # type: ignore[misc]
    """Keeps machine code on disk. A damaged file or a full disk costs only a compilation."""

    _impl_class = _OnlyInOurFolder

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own first imports its whole compiler and SciPy, which takes 0.4 s and 30 MB.
        rtsys.initialize(context)
        while (found := self._load_if_whole(signature, context)) is None:
            _announce("happens only once")
            if not cache_fillers:
                break
            cache_fillers.pop()()
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(*_UNUSABLE_FILE):
            super().save_overload(signature, compiled)

    def _load_if_whole(self, signature: Any, context: Any) -> Any:
        try:
            return self._load_overload(signature, context)
        except _UNUSABLE_FILE:
            with suppress(OSError):
                self.flush()
            return None


class _NoCache(NullCache):  # type: ignore[misc]
    def load_overload(self, _signature: Any, _context: Any) -> None:
        _announce("happens at every start: set XDG_CACHE_HOME to a folder that only you can write")


@cache
def _announce(how_often: str) -> None:
    level = logging.WARNING if sys.stderr.isatty() else logging.INFO
    log.log(level, "compiling the per-packet loops, which takes some 20 s and %s", how_often)


@cache
def _cache_folder(source_folder: Path) -> Path | None:
    # Numba notices a change only in a kernel's own file, so after an upgrade it would run stale
    # copies of the kernels and constants that it inlined from the files around it.
    sources = [path.read_bytes() for path in sorted(source_folder.glob("*.py"))]
    inlined = [source for source in sources if b"@kernel" in source or b"@lean_kernel" in source]
    inlined += [Path(__file__).with_name(name).read_bytes() for name in ("packets.py", "jit.py")]
    inlined.append(numba.__version__.encode())
    return cache_folder(hashlib.sha256(b"".join(inlined)).hexdigest()[:16])
