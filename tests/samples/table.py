"""What a sample is, and the short spellings that the table is written in."""

import dataclasses
import functools
import math
import operator

import numpy as np

DTYPES = (
    "bool",
    "uint8",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
)
LAYOUTS = ("contiguous", "permuted", "gapped")
BY_NAME = {}
NOT_OPERATORS = set()


@dataclasses.dataclass(frozen=True)
class Input:
    """A tensor with `values`, or else with random ones from `low` to `high` that all differ."""

    shape: tuple
    low: float = -3
    high: float = 3
    values: object = None
    dtype: str | None = None  # given only where it does not follow the dtype of the check

    def array(self, dtype, rng):
        if self.values is not None:
            return np.array(self.values).reshape(self.shape)
        values = self._spread(rng)
        if dtype.startswith("complex"):
            return np.array(values + 0.5j * self._spread(rng))
        if dtype == "bool":
            return np.array(values > (self.low + self.high) / 2)
        if "int" in dtype:
            whole = np.sign(values) * np.ceil(np.abs(values))  # never 0, so it can divide
            return np.array(np.abs(whole) if dtype == "uint8" else whole)
        return values

    def _spread(self, rng):
        count = math.prod(self.shape)
        places = (rng.permutation(count) + rng.uniform(0.3, 0.7, count)) / max(count, 1)
        return (self.low + (self.high - self.low) * places).reshape(self.shape)

    def tensor(self, library, dtype, layout, rng):
        dtype = self.dtype or dtype
        tensor = library.from_numpy(self.array(dtype, rng)).to(getattr(library, dtype), copy=True)
        if layout == "permuted":
            order = list(reversed(range(tensor.ndim)))
            return tensor.permute(order).contiguous().permute(order).detach()
        if layout == "gapped":
            return library.stack([tensor, tensor], -1)[..., 1].detach()
        return tensor

    def __repr__(self):
        return f"{self.dtype or 'T'}{list(self.shape)}"


@dataclasses.dataclass(frozen=True)
class Named:
    """An attribute of the library, such as a dtype."""

    name: str

    def __repr__(self):
        return self.name


def _substituted(value, replace):
    if isinstance(value, (Input, Named)):
        return replace(value)
    if isinstance(value, dict):
        return {key: _substituted(each, replace) for key, each in value.items()}
    if isinstance(value, (tuple, list)):
        return type(value)(_substituted(each, replace) for each in value)
    return value


@dataclasses.dataclass(frozen=True)
class Sample:
    """One call. `name` is a path in the library: "add", "linalg.norm" or "Tensor.view"."""

    name: str
    args: tuple
    kwargs: dict
    dtypes: tuple = DTYPES
    is_random: bool = False
    reads_values: bool | str = False  # the reason, unless tests/matrix/test_holes.py lists it
    has_values: bool = True  # false where they are unspecified, as for `empty`
    has_strides: bool = True  # false where the result's layout is not always PyTorch's
    # These two are written in tensor methods, so that every check passes through them too.
    prepare: object = None  # makes the positional arguments special, such as positive definite
    settle: object = None  # removes the results' freedom, such as a phase, and keeps their shapes

    @functools.cached_property
    def inputs(self):
        found = []
        _substituted((self.args, self.kwargs), found.append)
        return [each for each in found if isinstance(each, Input)]

    @property
    def differing_dtypes(self):
        """The dtypes worth a run each: one will do if no input follows it, or one is empty."""
        is_plain = all(each.dtype for each in self.inputs)
        is_empty = any(0 in each.shape for each in self.inputs)
        return ("float64",) if is_plain or is_empty else self.dtypes

    @property
    def mutates(self):
        last = self.name.rpartition(".")[2]
        if not last.startswith("__"):
            return last.endswith("_")
        return last == "__setitem__" or (last[2] == "i" and hasattr(operator, f"__{last[3:]}"))

    def tensors(self, library, dtype="float32", layout="contiguous", seed=0, requires_grad=False):
        """New leaves for the placeholders. A seed gives the same values in either library."""
        rng = np.random.default_rng(seed)
        tensors = [each.tensor(library, dtype, layout, rng) for each in self.inputs]
        for tensor in tensors:
            if requires_grad and (tensor.is_floating_point() or tensor.is_complex()):
                tensor.requires_grad_()
        return tensors

    def call(self, library, *tensors, name=None, **keywords):
        """Make the call: under another `name`, such as its in-place form's, if one is given."""
        remaining = iter(tensors)
        args, kwargs = _substituted(
            (self.args, self.kwargs),
            lambda each: (
                next(remaining) if isinstance(each, Input) else getattr(library, each.name)
            ),
        )
        target = operator.attrgetter(name or self.name)(library)
        if not callable(target):  # a property
            return target.__get__(args[0])
        if self.prepare:
            args = self.prepare(*args)
        result = target(*args, **kwargs, **keywords)
        if self.settle:
            return self._settled(result, in_place="out" in keywords)
        return args[0] if result is None else result

    def _settled(self, result, in_place):
        settled = self.settle(*leaves(result))
        if in_place:
            return [each.copy_(value) for each, value in zip(leaves(result), settled, strict=True)]
        return settled

    def __repr__(self):
        keywords = (f"{key}={value!r}" for key, value in self.kwargs.items())
        return f"{self.name}({', '.join([*map(repr, self.args), *keywords])})"


def leaves(result):
    """The tensors and plain values in a result, as a flat list."""
    if isinstance(result, (tuple, list)):
        return [leaf for each in result for leaf in leaves(each)]
    return [result]


def T(*shape, low=-3, high=3, dtype=None):
    return Input(shape, low, high, dtype=dtype)


def positive(*shape):
    return T(*shape, low=0.5)


def given(values, dtype=None):
    return Input(np.shape(values), values=values, dtype=dtype)


def index(values):
    return given(values, "int64")


def mask(*shape):
    return T(*shape, dtype="bool")


def case(*args, **kwargs):
    return args, kwargs


def only(*kinds):
    """The dtypes whose names contain one of these words."""
    return tuple(dtype for dtype in DTYPES if any(kind in dtype for kind in kinds))


def add(names, *cases, **traits):
    """Enter each case under each of the names, which spaces separate."""
    for name in names.split():
        BY_NAME.setdefault(name, []).extend(Sample(name, *each, **traits) for each in cases)


def not_operators(names):
    """Declare public names that need no samples: they handle state, or Python's own objects."""
    NOT_OPERATORS.update(names.split())


def methods(names):
    return " ".join(f"Tensor.{name}" for name in names.split())


def dunders(names, prefix=""):
    return " ".join(f"Tensor.__{prefix}{name}__" for name in names.split())


INF, NAN = math.inf, math.nan
FLOATS, REALS = only("float"), only("bool", "int", "float")
PRECISE = only("float32", "float64", "complex")
