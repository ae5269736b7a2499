"""Inferring a schema, reading one, and applying it to a call."""

from collections.abc import Sequence
from typing import List, Optional  # noqa: UP035

import pytest
import torch

import rushlight as rl


def test_a_schema_is_inferred_as_pytorch_infers_it():
    def schemas(lib):
        def everything(
            a: lib.Tensor,
            b: Optional[lib.Tensor],  # noqa: UP045
            c: List[lib.Tensor],  # noqa: UP006
            d: Sequence[lib.Tensor | None],
            e: int = 1,
            f: float = 2.0,
            g: bool = True,
            h: str = "a, b",
            i: lib.dtype = lib.float64,
            j: lib.device = lib.device("cpu"),  # noqa: B008
            k: Sequence[int] | None = None,
            m: int | float | bool = 3,
            *,
            n: "list[float] | None" = None,
        ) -> tuple[lib.Tensor, list[lib.Tensor], int, float, bool]: ...

        def nothing() -> None: ...

        def one(x: lib.Tensor) -> tuple[lib.Tensor]: ...

        infer = lib.library.infer_schema
        return [
            infer(everything, mutates_args=["a", "b", "c"]),
            infer(everything, mutates_args="unknown", op_name="name"),
            infer(nothing, mutates_args=()),
            infer(one, mutates_args=()),
        ]

    assert schemas(rl) == schemas(torch)


def test_what_has_no_schema_is_refused(lib):
    def unannotated(x) -> lib.Tensor: ...
    def no_result(x: lib.Tensor): ...
    def starred(*xs: lib.Tensor) -> lib.Tensor: ...
    def list_default(x: list[int] = [1]) -> None: ...  # noqa: B006
    def mapping(x: dict[str, int]) -> None: ...
    def optional_result() -> lib.Tensor | None: ...
    def unknown(x: "Unknown") -> None: ...  # noqa: F821
    def number(x: int) -> None: ...

    for function in (
        unannotated,
        no_result,
        starred,
        list_default,
        mapping,
        optional_result,
        unknown,
    ):
        with pytest.raises(ValueError):
            lib.library.infer_schema(function, mutates_args=())
    for names in ["x"], ["y"], "x":
        with pytest.raises(ValueError):
            lib.library.infer_schema(number, mutates_args=names)


def test_a_kernel_gets_converted_arguments_without_the_last_defaults(lib, space):
    library, seen = lib.library.Library(space, "DEF"), []
    library.define(
        "f(Tensor x, float a=1., int[2] b=3, Device? c=None, Scalar d=1, *, str e='),[', "
        "ScalarType f=long, bool[] g=[True, False]) -> ()"
    )
    library.impl("f", lambda x, *args, **kwargs: seen.append((args, kwargs)), "CPU")
    op, x = getattr(lib.ops, space).f, lib.ones(1)
    op(x)
    op(x, 2, e="),[", f=lib.int64)
    op(x, lib.tensor(0.5), (1, 2), "cpu", e="e")
    op(x, b=4, d=1.5)
    assert repr(seen) == repr([
        ((), {}),
        ((2.0,), {}),
        ((0.5, [1, 2], lib.device("cpu")), {"e": "e"}),
        ((1.0, [4, 4], None, 1.5), {}),
    ])  # fmt: skip
    arguments = op.default._schema.arguments
    assert [each.name for each in arguments if each.kwarg_only] == ["e", "f", "g"]
    assert [each.default_value for each in arguments[1:3]] == [1.0, [3, 3]]
    for args, kwargs in [
        ((), {}), ((1.0,), {}), ((x, "a"), {}), ((x, 1, [0.5]), {}), ((x,), {"x": x}),
        ((x,), {"z": 1}), ((x, 1, 1, None, 1, "e"), {}),
    ]:  # fmt: skip
        with pytest.raises(RuntimeError):
            op(*args, **kwargs)


@pytest.mark.parametrize(
    "schema",
    ["f(Tensor x", "f(Tensor x)", "f(Tensor) -> ()", "f(Tensor x, int x) -> ()", "f(Thing x) -> ()",
     "f(int x=print()) -> ()", "f(int x=[) -> ()", "f.default() -> ()", "other::f() -> ()", ""],
)  # fmt: skip
def test_a_malformed_schema_is_named(space, schema):
    with pytest.raises(RuntimeError, match="cannot read the schema"):
        rl.library.Library(space, "DEF").define(schema)


@pytest.mark.parametrize("returned", [None, 1.0, (rl.ones(1),), (rl.ones(1), 1.0)])
def test_a_kernel_must_return_what_the_schema_says(space, returned):
    schema = "() -> (Tensor, Tensor)"
    op = rl.library.custom_op(f"{space}::f", lambda: returned, mutates_args=(), schema=schema)
    with pytest.raises(RuntimeError, match="its kernel"):
        op()
