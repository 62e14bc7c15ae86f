"""The small part of Python that kernels are written in: numbers, pointers and vectors.

Annotations are the types. An `int` has 64 bits and a `float` 32. Nothing is allocated, no index is
checked and nothing raises, so compiled kernels need neither Python nor numba to run.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from heedmap.cpu.layout import LANES

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")
_Function = TypeVar("_Function", bound=Callable[..., Any])

Builder = Any  # llvmlite's IRBuilder
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(ir.IntType(32), LANES)


class Pointer(Protocol, Generic[_Item]):
    """An address, as in C: `pointer + 3` is three items on."""

    def __getitem__(self, index: int) -> _Item: ...
    def __setitem__(self, index: int, item: _Item) -> None: ...
    def __add__(self, items: int) -> Self: ...


class Vector(Protocol):
    """LANES floats, which LLVM spreads over registers. A number stands for that many of itself."""

    def __add__(self, other: "Vector | float") -> "Vector": ...
    def __sub__(self, other: "Vector | float") -> "Vector": ...
    def __mul__(self, other: "Vector | float") -> "Vector": ...
    def __truediv__(self, other: "Vector | float") -> "Vector": ...


class Words(Protocol):
    """LANES integers of 32 bits. `>>` brings in zeros."""

    def __add__(self, other: "Words | int") -> "Words": ...
    def __and__(self, other: "Words | int") -> "Words": ...
    def __or__(self, other: "Words | int") -> "Words": ...
    def __xor__(self, other: "Words | int") -> "Words": ...
    def __lshift__(self, bits: int) -> "Words": ...
    def __rshift__(self, bits: int) -> "Words": ...


Operand = Vector | float


class _NumbaVector(types.Type):  # type: ignore[misc]
    def can_convert_from(self, context: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if isinstance(other, types.Number) else None


_VECTOR, _WORDS = _NumbaVector("Vector"), _NumbaVector("Words")
register_model(_NumbaVector)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, INTS if kind == _WORDS else FLOATS)
)

NUMBA_TYPES: dict[Any, Any] = {
    None: types.void,
    bool: types.boolean,
    int: types.int64,
    float: types.float32,
    Vector: _VECTOR,
    Operand: _VECTOR,
    Words: _WORDS,
    Pointer[int]: types.CPointer(types.int64),
    Pointer[float]: types.CPointer(types.float32),
    Pointer[bytes]: types.CPointer(types.uint8),
}
OPTIONS = {"error_model": "numpy", "_nrt": False}

KERNELS: dict[str, Any] = {}
"""Every kernel that has been imported, by name."""


def function(source: _Function) -> _Function:
    """Compiles a function for kernels to call."""
    return _compile(source, forceinline=False)


def inline(source: _Function) -> _Function:
    """As `function`, for one that is copied into its callers, where constants simplify it."""
    return _compile(source, forceinline=True)


def kernel(source: _Function) -> _Function:
    """Compiles `source(task, scratch, …)`, which any thread calls once for each task of a step.

    `scratch` is that thread's own memory. The host gives the other arguments, by name.
    """
    KERNELS[source.__name__] = compiled = inline(source)
    return compiled


def instruction(
    build: Callable[Concatenate[Builder, _Arguments], _Result],
) -> Callable[_Arguments, _Result]:
    """Defines a function by the LLVM instructions that `build` writes in place of each call.

    Its annotations are what kernels see. Within `build`, each of those values is LLVM's.
    """
    declared = inspect.signature(build)
    declared = declared.replace(parameters=list(declared.parameters.values())[1:])
    signature = numba_signature(declared)

    def give_types(*arguments: Any) -> Any:
        return signature

    def write(context: Any, builder: Builder, _: Any, arguments: Any) -> Any:
        result = cast(Any, build)(builder, *arguments)
        return context.get_dummy_value() if signature.return_type == types.void else result

    cast(Any, give_types).__signature__ = declared
    type_callable(build)(lambda context: give_types)
    lower_builtin(build, *signature.args)(write)
    return cast(Callable[_Arguments, _Result], build)


def call_llvm(builder: Builder, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    """Calls one of LLVM's own intrinsics."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    intrinsic = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(intrinsic, arguments, **flags)


def repeat(builder: Builder, number: Any) -> Any:
    """An LLVM vector with this number in every lane."""
    lane = ir.IntType(32)
    first = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, lane(0))
    return builder.shuffle_vector(first, first, ir.VectorType(lane, LANES)(None))


def numba_signature(declared: inspect.Signature) -> Any:
    parameters = (NUMBA_TYPES[parameter.annotation] for parameter in declared.parameters.values())
    return NUMBA_TYPES[declared.return_annotation](*parameters)


def _compile(source: _Function, forceinline: bool) -> _Function:
    signature = numba_signature(inspect.signature(source))
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    jit = numba.njit(signature, forceinline=forceinline, **unwrapped, **OPTIONS)
    return cast(_Function, jit(source))


def _number_as_vector(context: Any, builder: Builder, kind: Any, to: Any, number: Any) -> Any:
    lane = types.int32 if to == _WORDS else types.float32
    return repeat(builder, context.cast(builder, number, kind, lane))


def _define_operator(operation: Any, for_floats: str | None, for_words: str | None) -> None:
    def give_types(left: Any, right: Any) -> Any:
        known = (left == _VECTOR and for_floats) or (left == _WORDS and for_words)
        return left(left, left) if known else None

    def write(context: Any, builder: Builder, signature: Any, operands: Any) -> Any:
        if signature.return_type == _WORDS:
            return getattr(builder, str(for_words))(*operands)
        return getattr(builder, str(for_floats))(*operands, flags=["contract"])

    type_callable(operation)(lambda context: give_types)
    lower_builtin(operation, _NumbaVector, _NumbaVector)(write)


def _define_pointer_sum(operation: Any) -> None:
    def give_types(left: Any, right: Any) -> Any:
        return left(left, types.int64) if isinstance(left, types.CPointer) else None

    type_callable(operation)(lambda context: give_types)
    lower_builtin(operation, types.CPointer, types.int64)(
        lambda context, builder, _, operands: builder.gep(operands[0], operands[1:])
    )


lower_cast(types.Number, _NumbaVector)(_number_as_vector)
for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", None),
    "mul": ("fmul", None),
    "truediv": ("fdiv", None),
    "and": (None, "and_"),
    "or": (None, "or_"),
    "xor": (None, "xor"),
    "lshift": (None, "shl"),
    "rshift": (None, "lshr"),
}.items():
    for _operation in (getattr(operator, f"__{_name}__"), getattr(operator, f"__i{_name}__")):
        _define_operator(_operation, *_instructions)
_define_pointer_sum(operator.add)
_define_pointer_sum(operator.iadd)
