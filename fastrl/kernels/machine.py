"""Single machine instructions that Numba has no name for."""

import platform
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

# An unsigned index skips Numba's wrap-around check. Mind that uint64 + int64 is a float.
index: Any = np.uint64
signed: Any = np.int64
ONE = index(1)
_X86 = platform.machine().lower() in ("x86_64", "amd64")


def _address(context: Any, builder: Any, array: Any, args: Any) -> Any:
    return builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])


def _hide(builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(value.type, [value.type])
    return builder.asm(kind, "", "=r,0", [value], side_effect=False)


def load_packed(builder: Any, address: Any, count: int) -> list[Any]:
    """Emit ``count`` neighbouring unsigned integers as 64-bit values, reading a word at a time.

    A backup is limited by its loads, and shifts are nearly free.
    """
    word, bits = ir.IntType(64), address.type.pointee.width
    values: list[Any] = []
    while len(values) < count:
        together = 1 << (min(64 // bits, count - len(values)).bit_length() - 1)
        start = builder.gep(address, [word(len(values))])
        packed = builder.load(
            builder.bitcast(start, ir.IntType(bits * together).as_pointer()), align=1
        )
        packed = (
            _hide(builder, builder.zext(packed, word))
            if together > 1
            else builder.zext(packed, word)
        )
        shifted = (builder.lshr(packed, word(bits * i)) for i in range(together))
        values += [builder.and_(value, word(2**bits - 1)) for value in shifted]
    return values


def call_llvm(builder: Any, name: str, *args: Any) -> Any:
    """Emit one of LLVM's functions on floats, or on vectors of them."""
    kind = args[0].type
    name = f"llvm.{name}.{f'v{kind.count}' if isinstance(kind, ir.VectorType) else ''}f64"
    signature = ir.FunctionType(kind, [kind] * len(args))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def emit_fma(context: Any, builder: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, fused everywhere or, on an x86 without the instruction, nowhere."""
    features = context.codegen().magic_tuple()[2].split(",")
    if "+fma" in features or not _X86:
        return call_llvm(builder, "fma", a, b, c)
    return builder.fadd(builder.fmul(a, b), c)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    kind = types.float64
    return kind(kind, kind, kind), lambda context, builder, _, args: emit_fma(
        context, builder, *args
    )


@intrinsic
def four_at(_: Any, array: Any, position: Any) -> Any:
    """``array[position : position + 4]`` of unsigned integers, as a tuple."""
    kind = types.UniTuple(types.uint64, 4)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args)
        return context.make_tuple(builder, kind, load_packed(builder, address, 4))

    return kind(array, types.intp), emit


@intrinsic
def opaque(_: Any, counter: Any) -> Any:
    """``counter``, hidden from LLVM so that it does not unroll a loop that is usually short."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _hide(builder, args[0])

    return counter(counter), emit


@intrinsic
def multiply_high(_: Any, a: Any, b: Any) -> Any:
    """The upper 64 bits of ``a * b``: with random ``a``, a uniform integer below ``b``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in args))
        return builder.trunc(builder.lshr(product, wide(64)), args[0].type)

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.uint64), emit


@intrinsic
def select(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """``a if condition else b`` with no branch, for conditions that cannot be predicted."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    kind = types.unliteral(a)
    return kind(types.boolean, kind, kind), emit


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start to fetch element ``position`` of a contiguous array, counted as if it were flat."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type] + [cgutils.int32_t] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(array, types.intp), emit


@intrinsic
def dense_dot(_: Any, a: Any, first: Any, b: Any, length: Any) -> Any:
    """``a[first : first + length] @ b[:length]``, summed in the order that vectorises best."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left = _address(context, builder, a, args)
        right = context.make_array(b)(context, builder, args[2]).data
        total = cgutils.alloca_once_value(builder, ir.DoubleType()(0.0))
        flags = ("reassoc", "contract", "nsz")
        with cgutils.for_range(builder, args[3]) as loop:
            factors = (builder.load(builder.gep(data, [loop.index])) for data in (left, right))
            product = builder.fmul(*factors, flags=flags)
            builder.store(builder.fadd(builder.load(total), product, flags=flags), total)
        return builder.load(total)

    return types.float64(a, types.intp, b, types.intp), emit


@intrinsic
def atomic_load(_: Any, counters: Any, position: Any) -> Any:
    """``counters[position]``; all that was written before it was set can then be read."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_address(context, builder, counters, args), "acquire", 8)

    return types.int64(counters, types.intp), emit


@intrinsic
def atomic_add(_: Any, counters: Any, position: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, counters, args)
        return builder.atomic_rmw("add", address, args[2], "acq_rel")

    return types.int64(counters, types.intp, types.int64), emit


@intrinsic
def replace_if(_: Any, counters: Any, position: Any, old: Any, new: Any) -> Any:
    """Compare and swap: of all the threads that try to replace ``old``, one is told True."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, counters, args)
        return builder.extract_value(builder.cmpxchg(address, *args[2:], "acq_rel", "acquire"), 1)

    return types.boolean(counters, types.intp, types.int64, types.int64), emit


@intrinsic
def pause(_: Any) -> Any:
    """Leave the core to its other hardware thread for a moment."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if _X86:
            kind = ir.FunctionType(ir.VoidType(), [])
            name = "llvm.x86.sse2.pause"
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

    return types.void(), emit
