"""Compile the per-packet loops with Numba, and keep the machine code between runs."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function`, which may use kernels of its own folder and `detector.packets`."""
    numba.config.CACHE_DIR = _cache_folder(Path(inspect.getfile(function)).parent)
    return cast(Function, numba.njit(cache=True, error_model="numpy")(function))


@cache
def _cache_folder(source_folder: Path) -> str:
    # Numba notices a change only in a kernel's own file, so after an upgrade it would run stale
    # copies of the kernels and constants that it inlined from the files around it.
    sources = [path.read_bytes() for path in sorted(source_folder.glob("*.py"))]
    inlined = [source for source in sources if b"@kernel" in source]
    inlined.append(Path(__file__).with_name("packets.py").read_bytes())
    digest = hashlib.sha256(b"".join(inlined)).hexdigest()[:16]
    return str(user_cache_path("floodwall") / "kernels" / digest)
