"""The one place that sets Numba's options and keeps compiled code between runs.

``fastmath`` stays off: infinities mark unavailable actions, and a reordered sum would make a run
depend on its lane width. Kernels allocate nothing, so reference counting is off too.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps
from numba.extending import register_jitable

Compiled = Callable[..., Any]

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Compiled, *, variant: str = "", cache: bool = True) -> Compiled:
    """Compile an entry point that Python calls. ``variant`` tells closures of one source apart."""
    if variant:  # machine code is linked by name, so two variants must not share one
        function.__qualname__ += "_" + hashlib.sha256(variant.encode()).hexdigest()[:12]
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    if cache:
        dispatcher._cache = _DiskCache(function)
    return dispatcher


def inline(function: Compiled) -> Compiled:
    """Mark a function that compiled code calls, or passes to another as a rule."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


@functools.cache
def source_digest() -> str:
    """A hash of all source that is compiled, since a kernel inlines code from other files."""
    digest = hashlib.sha256()
    for folder in ("kernels", "learning"):
        for path in sorted((Path(__file__).parents[1] / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class _DiskCache(NullCache):
    """One file for each compiled function, named by a hash of all that went into it.

    Numba's own cache watches only the function's file, fails where nothing is writable, and
    numbers its files so that two processes compiling at once can swap each other's code.
    """

    def __init__(self, function: Compiled) -> None:
        self._function = function

    def _path(self, signature: Any, codegen: Any) -> Path:
        # The locator honours NUMBA_CACHE_DIR, and raises RuntimeError if no folder is writable.
        folder = CompileResultCacheImpl(self._function).locator.get_cache_path()
        settings = numba.__version__, sys.version, numba.config.BOUNDSCHECK, codegen.magic_tuple()
        key = self._function.__module__, self._function.__qualname__, str(signature), settings
        name = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return Path(folder, f"{self._function.__name__}-{name}.{source_digest()}.kernel")

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = pickle.loads(self._path(signature, context.codegen()).read_bytes())
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            return None
        return numba.core.compiler.CompileResult._rebuild(context, *stored)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, RuntimeError):
            path = self._path(signature, compiled.codegen)
            for outdated in path.parent.glob(f"{path.name.partition('.')[0]}.*.kernel"):
                outdated.unlink()
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            try:
                draft.write_bytes(dumps(compiled._reduce()))
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)
