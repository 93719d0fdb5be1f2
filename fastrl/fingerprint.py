"""Telling whether a user's function is still the same, the values that it reads included."""

import dis
import hashlib
import numbers
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

_PLAIN = numbers.Number | str | bytes | np.generic | None
# Their contents are taken as fixed; what they have loaded so far differs between processes.
_LIBRARIES = {"fastrl", "gymnasium", "numba", "numpy", "scipy", *sys.stdlib_module_names}


def fingerprint(function: Any) -> str:
    digest = hashlib.sha256()
    for part in _parts(function, (), set()):
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()[:16]


def _parts(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[Any]:
    """What ``value`` is made of. Of a module, only the attributes in ``names`` matter."""
    value = getattr(value, "py_func", value)
    if isinstance(value, _PLAIN):
        yield (value,)
    elif isinstance(value, np.ndarray):
        yield from ((value.dtype, value.shape), value.tobytes())
    elif isinstance(value, tuple | list | frozenset):
        yield len(value)
        for item in sorted(value, key=repr) if isinstance(value, frozenset) else value:
            yield from _parts(item, names, seen)
    elif isinstance(value, types.CodeType):
        yield from (value.co_code, value.co_names)
        yield from _parts(value.co_consts, names, seen)
    elif isinstance(value, types.FunctionType) and id(value) not in seen:
        seen.add(id(value))
        names = _names(value.__code__)
        read = [value.__globals__.get(name) for name in _globals(value.__code__)]
        closed = [cell.cell_contents for cell in value.__closure__ or ()]
        yield from _parts([value.__code__, value.__defaults__, closed, read], names, seen)
    elif isinstance(value, types.ModuleType) and (id(value), names) not in seen:
        seen.add((id(value), names))
        yield value.__name__
        if value.__name__.partition(".")[0] not in _LIBRARIES:
            yield from _parts([vars(value).get(name) for name in names], names, seen)
    else:
        yield getattr(value, "__name__", type(value).__name__)


def _names(code: types.CodeType) -> tuple[str, ...]:
    inner = (_names(const) for const in code.co_consts if isinstance(const, types.CodeType))
    return sum(inner, code.co_names)


def _globals(code: types.CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for const in code.co_consts:
        if isinstance(const, types.CodeType):
            yield from _globals(const)
