"""A Numba type for `WIDTH` floats that are computed on together.

Numba vectorises only simple loops, and would leave the logistic kernels several times slower.
LLVM splits these vectors over whatever registers the processor has. `+`, `-`, `*` and `/` work
lane by lane, and a plain number stands for a copy in every lane.
"""

import hashlib
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from invlab.folders import cache_folder

# The decorator drops each function's first argument, which its annotations do not say.
intrinsic: Any = extending.intrinsic

# The floats in a register. A vector fills four: with more, a kernel would run out of registers.
PARTIALS = 16 if binding.get_host_cpu_features().get("avx512f") else 8
WIDTH = 4 * PARTIALS

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)


class _Lanes(types.Type):
    """The type as Numba sees it."""


_lanes = _Lanes("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


# For a kernel's helpers. Unlike `njit`, this compiles no way to call them from Python.
inlined: Any = extending.register_jitable(forceinline=True)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile once, and keep the result in the user's cache rather than in the package."""
    config: Any = numba.config
    chosen = config.CACHE_DIR
    # Numba notices an edit to the function's own file, but not to its helpers'.
    sources = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
    version = hashlib.sha256(sources).hexdigest()[:16]
    config.CACHE_DIR = str(Path(chosen or cache_folder() / "kernels") / version)
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    finally:
        config.CACHE_DIR = chosen


def _pick(builder: Any, vector: Any, indices: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), indices)
    return builder.shuffle_vector(vector, vector, mask)


def _call(builder: Any, name: str, *args: Any) -> Any:
    kind = args[0].type
    signature = ir.FunctionType(kind, [kind] * len(args))
    name = f"llvm.{name}.v{kind.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """The Numba signature and code of `emit(builder, *vectors)`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def widen(value: Any, kind: Any) -> Any:
            if kind == _lanes:
                return value
            value = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
            return _pick(builder, first, [0] * WIDTH)

        return emit(builder, *map(widen, args, signature.args))

    return _lanes(*kinds), generate


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, width: int) -> Any:
    start = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    return builder.bitcast(start, ir.VectorType(ir.FloatType(), width).as_pointer())


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b), a, b)

    @overload(symbol, strict=False)
    def choose(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if _lanes in (a, b) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def fill(_: Any, value: Any) -> Any:
    """`value` in every lane."""
    return _lanewise(lambda builder, value: value, value)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c."""
    return _lanewise(lambda builder, *args: _call(builder, "fmuladd", *args), a, b, c)


@intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda ops, a, b: ops.select(ops.fcmp_ordered("<", a, b), a, b), a, b)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda ops, a, b: ops.select(ops.fcmp_ordered(">", a, b), a, b), a, b)


@intrinsic
def where_positive(_: Any, a: Any, b: Any) -> Any:
    """b where a > 0, and 0 elsewhere."""
    zero = _VECTOR(None)
    return _lanewise(lambda ops, a, b: ops.select(ops.fcmp_ordered(">", a, zero), b, zero), a, b)


@intrinsic
def positive_bits(_: Any, a: Any) -> Any:
    """A whole number with a bit for each lane, set where a > 0."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", args[0], _VECTOR(None)), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_lanes), generate


@intrinsic
def where_set(_: Any, bits: Any, a: Any) -> Any:
    """a in the lanes whose bit is set, and 0 elsewhere."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.trunc(args[0], ir.IntType(WIDTH))
        chosen = builder.bitcast(bits, ir.VectorType(ir.IntType(1), WIDTH))
        return builder.select(chosen, args[1], _VECTOR(None))

    return _lanes(types.int64, _lanes), generate


ROUNDER = 1.5 * 2**23
"""Adding this to a small float rounds it to a whole number, which then fills its lowest bits."""


@intrinsic
def times_power_of_two(_: Any, a: Any, rounded: Any) -> Any:
    """a·2^k, for `rounded` = k + `ROUNDER`, by adding k to the exponent bits of a."""

    def emit(builder: Any, a: Any, rounded: Any) -> Any:
        k = builder.shl(builder.bitcast(rounded, _INTEGERS), _INTEGERS([23] * WIDTH))
        return builder.bitcast(builder.add(builder.bitcast(a, _INTEGERS), k), _VECTOR)

    return _lanewise(emit, a, rounded)


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """The `WIDTH` floats from flat index `at` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], WIDTH), align=4)

    return _lanes(array, types.intp), generate


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to fetch what `load` would read. This is only a hint, and harmless past the end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        whole = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [start.type, whole, whole, whole])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, WIDTH, 16):
            builder.call(hint, [builder.gep(start, [whole(line)]), whole(0), whole(3), whole(1)])

    return types.none(array, types.intp), generate


@inlined
def item(array: Any, at: int) -> Any:
    """`array[at]`, without the test for a negative index."""
    return array[numba.uintp(at)]


@intrinsic
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], WIDTH), align=4)

    return types.none(array, types.intp, _lanes), generate


@intrinsic
def add_dot(_: Any, array: Any, at: Any, a: Any, b: Any) -> Any:
    """Add the dot product a·b to the partial sums that start at flat index `at`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], PARTIALS)
        sums = builder.load(address, align=4)
        for start in range(0, WIDTH, PARTIALS):
            part = list(range(start, start + PARTIALS))
            sums = _call(builder, "fmuladd", *(_pick(builder, v, part) for v in args[2:]), sums)
        builder.store(sums, address, align=4)

    return types.none(array, types.intp, _lanes, _lanes), generate


@intrinsic
def add_up(_: Any, array: Any, at: Any) -> Any:
    """The total of the partial sums that start at flat index `at`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = builder.load(_address(context, builder, array, args[0], args[1], PARTIALS), align=4)
        while half := sums.type.count // 2:
            sums = builder.fadd(*(_pick(builder, sums, [*range(k, k + half)]) for k in (0, half)))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(array, types.intp), generate
