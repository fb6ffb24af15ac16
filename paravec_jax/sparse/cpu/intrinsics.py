"""Machine operations that numba has no syntax for: raw pointers, atomics and vector registers."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import Signature
from numba.extending import intrinsic, models, register_model

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_FASTMATH_FLAGS = ("contract", "reassoc", "nsz")
Codegen = tuple[Signature, Callable[..., object]]  # what an intrinsic returns
_CACHE_LINE_FLOATS = 16  # floats in a cache line, and in the widest register


def _call_external(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


@intrinsic
def pointer(_: object, address: types.Type, dtype: types.Type) -> Codegen:
    """An integer address as a pointer that can be indexed."""
    result = types.CPointer(dtype.dtype)
    return result(types.int64, dtype), lambda c, b, _, a: b.inttoptr(a[0], c.get_value_type(result))


@intrinsic(prefer_literal=True)
def symbol(_: object, name: types.Type) -> Codegen:
    """The words at a symbol that `llvmlite.binding.add_symbol` has defined."""

    def emit(_: object, builder: ir.IRBuilder, *__: object) -> ir.Value:
        declared = builder.module.globals.get(name.literal_value)
        return declared or ir.GlobalVariable(
            builder.module, ir.ArrayType(_INT64, 0), name.literal_value
        )

    return types.CPointer(types.int64)(name), lambda *a: a[1].bitcast(emit(*a), _INT64.as_pointer())


@intrinsic
def call(
    _: object, function: types.Type, first: types.Type, second: types.Type, third: types.Type
) -> Codegen:
    """Calls the `void(int64, int64, int64)` function at an address."""

    def emit(_: object, builder: ir.IRBuilder, __: object, args: Sequence[ir.Value]) -> None:
        signature = ir.FunctionType(ir.VoidType(), [_INT64] * 3)
        builder.call(builder.inttoptr(args[0], signature.as_pointer()), args[1:])

    return types.void(*[types.int64] * 4), emit


@intrinsic
def acquire(_: object, words: types.Type, offset: types.Type) -> Codegen:
    """Reads a word, and sees all that was written before its `release`."""
    return types.int64(words, types.int64), lambda _, b, __, a: b.load_atomic(
        b.gep(a[0], [a[1]]), "acquire", 8
    )


@intrinsic
def release(_: object, words: types.Type, offset: types.Type, value: types.Type) -> Codegen:
    """Writes a word for another thread to `acquire`."""

    def emit(_: object, builder: ir.IRBuilder, __: object, args: Sequence[ir.Value]) -> None:
        builder.store_atomic(args[2], builder.gep(args[0], [args[1]]), "release", 8)

    return types.void(words, types.int64, types.int64), emit


@intrinsic
def exchange(
    _: object, words: types.Type, offset: types.Type, old: types.Type, new: types.Type
) -> Codegen:
    """Atomically replaces `old` by `new`, and tells whether `old` was there."""
    return types.boolean(words, *[types.int64] * 3), lambda _, b, __, a: b.extract_value(
        b.cmpxchg(b.gep(a[0], [a[1]]), a[2], a[3], "acq_rel", "acquire"), 1
    )


class Chunk(types.Type):
    """A fixed number of floats, held in registers."""

    def __init__(self, width: int) -> None:
        # LLVM turns a vector whose length is no power of two into scalars, so 100 is 6 * 16 + 4.
        self.pieces = [_CACHE_LINE_FLOATS] * (width // _CACHE_LINE_FLOATS) + [
            n for n in (8, 4, 2, 1) if width & n
        ]
        super().__init__(f"Chunk{width}")


@register_model(Chunk)
class _ChunkModel(models.PrimitiveModel):
    def __init__(self, manager: object, chunk: Chunk) -> None:
        pieces = [ir.VectorType(_FLOAT, n) for n in chunk.pieces]
        super().__init__(manager, chunk, ir.LiteralStructType(pieces))


def _split(builder: ir.IRBuilder, chunk: ir.Value) -> list[ir.Value]:
    return [builder.extract_value(chunk, i) for i in range(len(chunk.type.elements))]


def _get_addresses(
    builder: ir.IRBuilder, floats: ir.Value, offset: ir.Value, chunk: Chunk
) -> list[ir.Value]:
    first = builder.gep(floats, [offset])
    return [
        builder.bitcast(
            builder.gep(first, [_INT64(sum(chunk.pieces[:i]))]),
            ir.VectorType(_FLOAT, n).as_pointer(),
        )
        for i, n in enumerate(chunk.pieces)
    ]


@intrinsic(prefer_literal=True)
def zeros(_: object, width: types.Type) -> Codegen:
    """A chunk of zeros; `width` is a compile-time constant."""
    chunk = Chunk(width.literal_value)
    return chunk(width), lambda c, *_: c.get_value_type(chunk)(None)


@intrinsic(prefer_literal=True)
def load(_: object, floats: types.Type, offset: types.Type, width: types.Type) -> Codegen:
    """`floats[offset : offset + width]`."""
    chunk = Chunk(width.literal_value)

    def emit(_: object, builder: ir.IRBuilder, __: object, args: Sequence[ir.Value]) -> ir.Value:
        pieces = [
            builder.load(p, align=4) for p in _get_addresses(builder, args[0], args[1], chunk)
        ]
        return cgutils.make_anonymous_struct(builder, pieces)

    return chunk(floats, types.int64, width), emit


@intrinsic
def store(_: object, floats: types.Type, offset: types.Type, chunk: types.Type) -> Codegen:
    """`floats[offset : offset + width] = chunk`."""

    def emit(_: object, builder: ir.IRBuilder, __: object, args: Sequence[ir.Value]) -> None:
        targets = _get_addresses(builder, args[0], args[1], chunk)
        for piece, target in zip(_split(builder, args[2]), targets, strict=True):
            builder.store(piece, target, align=4)

    return types.void(floats, types.int64, chunk), emit


@intrinsic(prefer_literal=True)
def prefetch(_: object, floats: types.Type, offset: types.Type, width: types.Type) -> Codegen:
    """Prefetches `floats[offset : offset + width]`. A bad address does no harm."""

    def emit(_: object, builder: ir.IRBuilder, __: object, args: Sequence[ir.Value]) -> None:
        for line in _get_addresses(builder, args[0], args[1], Chunk(width.literal_value)):
            address = builder.bitcast(line, cgutils.voidptr_t)
            read, keep, data = _INT32(0), _INT32(3), _INT32(1)
            _call_external(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, keep, data)

    return types.void(floats, types.int64, width), emit


@intrinsic
def add_scaled(_: object, total: types.Type, scale: types.Type, chunk: types.Type) -> Codegen:
    """`total + scale * chunk`."""

    def emit(_: object, builder: ir.IRBuilder, __: object, args: Sequence[ir.Value]) -> ir.Value:
        pieces = []
        for left, right in zip(_split(builder, args[0]), _split(builder, args[2]), strict=True):
            one = builder.insert_element(right.type(None), args[1], _INT32(0))
            every = builder.shuffle_vector(one, one, ir.VectorType(_INT32, right.type.count)(None))
            pieces.append(
                builder.fadd(
                    left, builder.fmul(every, right, flags=_FASTMATH_FLAGS), flags=_FASTMATH_FLAGS
                )
            )
        return cgutils.make_anonymous_struct(builder, pieces)

    return total(total, types.float32, chunk), emit


@intrinsic
def inner(_: object, left: types.Type, right: types.Type) -> Codegen:
    """The dot product of two chunks."""

    def emit(_: object, builder: ir.IRBuilder, __: object, args: Sequence[ir.Value]) -> ir.Value:
        sums: dict[int, ir.Value] = {}
        for a, b in zip(_split(builder, args[0]), _split(builder, args[1]), strict=True):
            product = builder.fmul(a, b, flags=_FASTMATH_FLAGS)
            sums[a.type.count] = builder.fadd(
                sums.get(a.type.count, a.type(None)), product, flags=_FASTMATH_FLAGS
            )
        total = _FLOAT(0)
        for count, piece in sums.items():
            total = _call_external(
                builder, f"llvm.vector.reduce.fadd.v{count}f32", _FLOAT, total, piece
            )
            total.fastmath.update(_FASTMATH_FLAGS)
        return total

    return types.float32(left, right), emit
