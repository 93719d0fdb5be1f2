"""Vectors of floats for compiled code, holding one run in each SIMD lane.

A ``LaneArray`` of n entries reads like an array of scalars: ``table[i]`` is a vector, which takes
arithmetic, comparisons and the functions below, and ``table[i, lane]`` is one float. The width
is part of the type, so one source compiles to any width, 1 included. Every operation is one
IEEE operation a lane, which makes a lane's bits independent of the width. LLVM lowers the
vectors to whatever the CPU has.

Indexing by a ``span`` reads or writes several neighbouring entries as one longer vector, which
keeps the vector unit busy when the lanes alone are few.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config
from numba.core import cgutils, types
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
    typeof_impl,
    unbox,
)

from fastrl.kernels.machine import call_llvm, emit_fma, load_packed

WIDTHS = (1, 2, 4, 8)
_CACHE_LINE = 64
_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)

# These exist only in compiled code.
Lanes: TypeAlias = Any
Span: TypeAlias = Any


class LaneArray:
    """``size`` vectors of ``width`` floats, aligned to a cache line; ``values`` views them."""

    def __init__(self, size: int, width: int, fill: Any = None) -> None:
        buffer = np.zeros(size * width + _CACHE_LINE // 8)
        start = buffer.ctypes.data
        skip = -start % _CACHE_LINE // 8
        self.values = buffer[skip : skip + size * width].reshape(size, width)
        self.size, self.width, self.address = size, width, start + 8 * skip
        if fill is not None:
            self.values[...] = fill

    def __reduce__(self) -> tuple[Any, ...]:
        return LaneArray, (self.size, self.width, self.values)

    def __getitem__(self, index: Any) -> Any:
        return self.values[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.values[index] = value


class _Wide(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"{type(self).__name__}{width}")


class _Vector(_Wide): ...


class _Mask(_Wide): ...


class _Table(_Wide): ...


class _Span(types.Type):
    def __init__(self, length: int) -> None:
        self.length = length
        super().__init__(f"Span{length}")


@register_model(_Span)
class _SpanModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Span) -> None:
        super().__init__(manager, kind, _INT64)


@register_model(_Vector)
@register_model(_Mask)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Wide) -> None:
        element = _DOUBLE if isinstance(kind, _Vector) else ir.IntType(1)
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


@register_model(_Table)
class _TableModel(models.StructModel):
    def __init__(self, manager: Any, kind: _Wide) -> None:
        fields = [("address", types.CPointer(types.float64)), ("size", types.intp)]
        super().__init__(manager, kind, fields)


make_attribute_wrapper(_Table, "size", "size")
typeof_impl.register(LaneArray)(lambda array, _: _Table(array.width))


@unbox(_Table)
def _unbox(kind: _Wide, array: Any, c: Any) -> Any:
    table = cgutils.create_struct_proxy(kind)(c.context, c.builder)
    address, size = (c.pyapi.object_getattr_string(array, name) for name in ("address", "size"))
    table.address = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _DOUBLE.as_pointer())
    table.size = c.pyapi.number_as_ssize_t(size)
    c.pyapi.decref(address)
    c.pyapi.decref(size)
    return NativeValue(table._getvalue())


def _pick(builder: Any, first: Any, second: Any, elements: Any) -> Any:
    elements = list(elements)
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(elements))(elements))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, width: int) -> Any:
    """A number, or a shorter vector, repeated to ``width``."""
    if isinstance(kind, _Table) or getattr(kind, "width", 0) == width:
        return value
    if not isinstance(kind, _Wide):
        scalar = context.cast(builder, value, kind, types.float64)
        value = builder.insert_element(ir.VectorType(_DOUBLE, 1)(ir.Undefined), scalar, _INT32(0))
    return _pick(builder, value, value, (i % value.type.count for i in range(width)))


def _width_at(table: _Wide, key: Any) -> int:
    return table.width * getattr(key, "length", 1)


def _locate(context: Any, builder: Any, kinds: Any, args: Any) -> Any:
    """The address of ``table[i]``, ``table[span]`` or ``table[i, lane]``. Indices do not wrap."""
    table, key = kinds[:2]
    if isinstance(key, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, args[1]), key, strict=True)
    else:
        parts = zip([args[1]], [types.intp if isinstance(key, _Span) else key], strict=True)
    entry, *lane = (context.cast(builder, value, kind, types.intp) for value, kind in parts)
    fields = cgutils.create_struct_proxy(table)(context, builder, args[0])
    if config.BOUNDSCHECK:
        for reach in {0, getattr(key, "length", 1) - 1}:
            cgutils.do_boundscheck(context, builder, builder.add(entry, _INT64(reach)), fields.size)
    start = builder.gep(fields.address, [builder.mul(entry, _INT64(table.width))])
    if lane:
        return builder.gep(start, lane)
    return builder.bitcast(start, ir.VectorType(_DOUBLE, _width_at(table, key)).as_pointer())


@type_callable(operator.getitem)
def _type_getitem(_: Any) -> Any:
    def typer(table: Any, key: Any) -> Any:
        if not isinstance(table, _Table):
            return None
        return types.float64 if isinstance(key, types.BaseTuple) else _Vector(_width_at(table, key))

    return typer


@type_callable(operator.setitem)
def _type_setitem(_: Any) -> Any:
    return lambda table, key, value: types.none if isinstance(table, _Table) else None


@lower_builtin(operator.getitem, _Table, types.Any)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_locate(context, builder, signature.args, args), align=8)


@lower_builtin(operator.setitem, _Table, types.Any, types.Any)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    table, key, kind = signature.args
    if isinstance(key, types.BaseTuple):
        value = context.cast(builder, args[2], kind, types.float64)
    else:
        value = _as_vector(context, builder, args[2], kind, _width_at(table, key))
    builder.store(value, _locate(context, builder, signature.args, args), align=8)
    return context.get_dummy_value()


@intrinsic
def span(_: Any, like: Any, first: Any) -> Any:
    """As many entries from ``first`` as the tuple ``like`` has items."""
    return _Span(len(like))(like, types.intp), lambda context, builder, signature, args: args[1]


@intrinsic
def first_of(_: Any, entries: Any) -> Any:
    return types.uint64(entries), lambda context, builder, signature, args: args[0]


@intrinsic
def gather(_: Any, table: Any, offset: Any, indices: Any, entries: Any) -> Any:
    """``table[offset + indices[i]]`` for each i of a span, joined into one vector."""
    width = _width_at(table, entries)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(indices)(context, builder, args[2]).data
        joined = ir.VectorType(_DOUBLE, width)(ir.Undefined)
        for i, found in enumerate(
            load_packed(builder, builder.gep(data, [args[3]]), entries.length)
        ):
            at = builder.add(args[1], found)
            part = builder.load(
                _locate(context, builder, (table, types.intp), (args[0], at)), align=8
            )
            part = _as_vector(context, builder, part, _Vector(table.width), width)
            joined = _pick(
                builder, joined, part, (j + width * (j // table.width == i) for j in range(width))
            )
        return joined

    return _Vector(width)(table, types.intp, indices, entries), emit


@intrinsic
def greatest(_: Any, joined: Any, like: Any) -> Any:
    """The maximum in each lane over the entries of a vector read from ``like`` by span."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = range(0, joined.width, like.width)
        parts = [_pick(builder, args[0], args[0], range(i, i + like.width)) for i in starts]
        while len(parts) > 1:
            parts.append(maximum(context, builder, parts.pop(0), parts.pop(0)))
        return parts[0]

    return _Vector(like.width)(joined, like), emit


def _define(function: Any, arity: int, emit: Callable[..., Any], result: Any = _Vector) -> Any:
    """Teach Numba ``function`` on vectors; a number or a shorter vector is repeated to fit."""

    def typed(*kinds: Any) -> Any:
        wide = [kind for kind in kinds if isinstance(kind, _Wide)]
        return result(max(kind.width for kind in wide)) if wide else None

    typers = lambda a: typed(a), lambda a, b: typed(a, b), lambda a, b, c: typed(a, b, c)
    type_callable(function)(lambda _: typers[arity - 1])

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        width = max(kind.width for kind in signature.args if isinstance(kind, _Wide))
        pairs = zip(args, signature.args, strict=True)
        return emit(context, builder, *(_as_vector(context, builder, *p, width) for p in pairs))

    for plain in range(arity):
        rest = [types.Any] * (arity - plain - 1)
        lower_builtin(function, *[types.Number] * plain, _Wide, *rest)(lower)
    return function


def _function(arity: int, result: Any = _Vector) -> Callable[[Any], Callable[..., Lanes]]:
    return lambda emit: _define(emit, arity, emit, result)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in (getattr(operator, _name), getattr(operator, "i" + _name)):
        _define(_operator, 2, lambda _, builder, a, b, op=_instruction: getattr(builder, op)(a, b))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define(
        getattr(operator, _name),
        2,
        lambda _, builder, a, b, sign=_sign: builder.fcmp_ordered(sign, a, b),
        _Mask,
    )


@_function(2)
def splat(context: Any, builder: Any, like: Any, value: Any) -> Any:
    """``splat(like, value)``: ``value`` in as many lanes as the table or vector ``like`` has."""
    return value


@_function(3)
def fma(context: Any, builder: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, rounded the same way at every width."""
    return emit_fma(context, builder, a, b, c)


@_function(2)
def maximum(context: Any, builder: Any, a: Any, b: Any) -> Any:
    """``a if a > b else b`` in each lane."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_function(2)
def minimum(context: Any, builder: Any, a: Any, b: Any) -> Any:
    """``a if a < b else b`` in each lane."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_function(3)
def where(context: Any, builder: Any, mask: Any, a: Any, b: Any) -> Any:
    """``a if mask else b`` in each lane."""
    return builder.select(mask, a, b)


@_function(1)
def sqrt(context: Any, builder: Any, x: Any) -> Any:
    return call_llvm(builder, "sqrt", x)


@_function(1)
def absolute(context: Any, builder: Any, x: Any) -> Any:
    return call_llvm(builder, "fabs", x)


@_function(1, lambda _: types.boolean)
def in_any_lane(context: Any, builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(mask, ir.IntType(mask.type.count))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


@_function(1)
def log(context: Any, builder: Any, x: Any) -> Any:
    """The natural log of positive, normal floats, to about one ulp. LLVM has no vector log."""
    width = x.type.count
    integers = ir.VectorType(_INT64, width)

    def constant(value: float) -> Any:
        return x.type([value] * width)

    # x = m * 2^e with m within a factor sqrt(2) of 1, and log m = 2 atanh((m - 1) / (m + 1)).
    bits, fraction = builder.bitcast(x, integers), integers([52] * width)
    root_half = integers([int(np.sqrt(0.5).view(np.int64))] * width)
    exponent = builder.ashr(builder.sub(bits, root_half), fraction)
    m = builder.bitcast(builder.sub(bits, builder.shl(exponent, fraction)), x.type)
    z = builder.fdiv(builder.fsub(m, constant(1.0)), builder.fadd(m, constant(1.0)))
    square, series = builder.fmul(z, z), constant(2 / 19)
    for power in range(17, 0, -2):
        series = fma(context, builder, series, square, constant(2 / power))
    e = builder.sitofp(builder.trunc(exponent, ir.VectorType(_INT32, width)), x.type)
    return fma(context, builder, e, constant(float(np.log(2))), builder.fmul(z, series))
