"""Give back the memory that only a process's start needed."""

import ctypes
import gc
import mmap
import re
import sys
from pathlib import Path

READ_ONLY_PART = re.compile(
    r"^(\w+)-(\w+) r-.p .*\.so[.\d]*\n(?:[A-Z].*\n)*?Anonymous: +(\d+) kB", re.MULTILINE
)


def trim() -> None:
    """Unmap the libraries' read-only pages. Those still in use come back from the page cache.

    LLVM alone leaves 70 MB resident after it has linked the kernels, and never runs again.
    """
    gc.collect()
    gc.freeze()  # or each full collection would walk every module, while packets wait
    if sys.platform != "linux":
        return
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    mappings = Path("/proc/self/smaps").read_text(errors="replace")
    for start, end, changed_kb in READ_ONLY_PART.findall(mappings):
        if changed_kb == "0":  # a page that the loader has patched exists nowhere else
            madvise(int(start, 16), int(end, 16) - int(start, 16), mmap.MADV_DONTNEED)
