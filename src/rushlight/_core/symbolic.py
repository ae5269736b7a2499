"""Numbers that stand for sizes which change from call to call.

A `SymInt` is a polynomial in a few symbols, such as `3n + 2`. It also has a hint, its value in the
call that is being recorded. A comparison is answered from the hints and leaves a guard, so whatever
was derived holds for all values that pass the guards. Turning one into a plain number pins it.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeVar

from rushlight._core.warn import PACKAGE_FOLDER, user_place

N = TypeVar("N", int, float)
T = TypeVar("T")
Monomial = tuple[int, ...]  # atoms, sorted, and repeated for each power
Terms = dict[Monomial, int]
Binary = Callable[[Any, Any], Any]  # an operator on numbers, which may be symbolic
Place = tuple[str, int]
UNCOMPUTABLE = (ArithmeticError, TypeError, ValueError)


class Atom(NamedTuple):
    """A symbol, or else a function of other numbers that no polynomial can express."""

    function: Callable[..., object] | None
    arguments: tuple[object, ...]
    hint: Any
    needs: int  # how many of the symbols must have values, for it to have one


class Guard(NamedTuple):
    value: SymInt
    relation: str  # to 0: "==", "!=" or ">="


class Symbols:
    """The symbols of one recording, and the guards on them."""

    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        self.order: list[int] = []  # the atoms that are symbols, as their values are listed
        self.guards: dict[Guard, Place] = {}
        self.pins: list[tuple[Symbolic, Place]] = []
        self.guards_inequality = True
        self.is_exposed = False  # whether the user's Python is running with them
        self._lowest: dict[int, int] = {}
        self._least: dict[int, int | None] = {}  # by the id of a number, while `_lowest` stays
        self._interned: dict[object, Any] = {}
        self._checks: dict[tuple[int, int], Callable[..., object]] = {}

    @property
    def hints(self) -> list[int]:
        return [self.atoms[atom].hint for atom in self.order]

    def symbol(self, hint: N, lowest: int | None = None) -> N:
        """A new unknown. Nothing that is derived from it will hold below `lowest`."""
        self.order.append(len(self.atoms))
        symbol: N = self._add(Atom(None, (), hint, len(self.order)), None)
        if lowest is not None:
            self.guard(symbol - lowest, ">=")
        return symbol

    def applied(
        self, function: Callable[..., object], arguments: tuple[Any, ...], low: int | None
    ) -> Any:
        key = function, *(id(x) if isinstance(x, Symbolic) else (type(x), x) for x in arguments)
        if key not in self._interned:
            needs = max(each.needs for each in arguments if isinstance(each, Symbolic))
            try:
                value = function(*map(hint, arguments))
            except UNCOMPUTABLE:  # the caller may catch it, and go another way
                for each in filter(is_symbolic, arguments):
                    each.pinned()
                raise
            self._interned[key] = self._add(Atom(function, arguments, value, needs), low)
        return self._interned[key]

    def _add(self, atom: Atom, lowest: int | None) -> Any:
        number = len(self.atoms)
        self.atoms.append(atom)
        if lowest is not None:
            self._lowest[number] = lowest
        kind = SymFloat if isinstance(atom.hint, float) else Symbolic
        terms: Terms = {(number,): 1}
        return (
            self.polynomial(terms) if isinstance(atom.hint, int) else kind(self, terms, atom.hint)
        )

    def polynomial(self, terms: Terms) -> Any:
        """The one object with these terms. A constant is a plain `int`."""
        key = frozenset(item for item in terms.items() if item[1])
        if (found := self._interned.get(key)) is None:
            terms = dict(sorted(key))
            value = sum(c * math.prod(self.atoms[a].hint for a in m) for m, c in terms.items())
            found = self._interned[key] = SymInt(self, terms, value) if any(terms) else value
        return found

    def least(self, value: SymInt) -> int | None:
        """A lower bound that holds wherever the guards do, if one is easy to see."""
        if (key := id(value)) not in self._least:
            self._least[key] = self._bound_below(value)
        return self._least[key]

    def _bound_below(self, value: SymInt) -> int | None:
        shifted: Terms = {}  # in atoms that count from their own lower bounds
        for monomial, coefficient in value.terms.items():
            part: Terms = {(): coefficient}
            for atom in monomial:
                if atom not in self._lowest:
                    return None
                part = _product(part, {(): self._lowest[atom], (atom,): 1})
            shifted = _sum(shifted, part)
        return shifted.get((), 0) if all(c >= 0 for m, c in shifted.items() if m) else None

    def guard(self, value: Any, relation: str) -> None:
        """Require something that is true of the hints."""
        if relation != "==" and at_least(value, relation == "!="):
            return
        if relation == "!=" and (not self.guards_inequality or at_least(-1, value)):
            return
        if (guard := Guard(value, relation)) not in self.guards:
            self.guards[guard] = user_place()
        (monomial, factor), *others = ((m, c) for m, c in value.terms.items() if m)
        if relation == ">=" and not others and len(monomial) == 1 and factor > 0:
            low = -(value.terms.get((), 0) // factor)
            self._lowest[monomial[0]] = max(self._lowest.get(monomial[0], low), low)
            self._least.clear()

    @contextlib.contextmanager
    def guarding_inequality(self, guards: bool) -> Iterator[None]:
        """Turn guards on `!=` on or off. A pass needs none, since it only forgoes a short cut."""
        before, self.guards_inequality = self.guards_inequality, guards
        try:
            yield
        finally:
            self.guards_inequality = before

    def admit(self, values: Sequence[float]) -> bool:
        """Whether the guards hold, of those that the first few symbols decide."""
        key = len(values), len(self.guards)
        if key not in self._checks:
            self._checks[key] = self._compiled(self._decided_by(len(values)), None, len(values))
        try:
            return bool(self._checks[key](*values))
        except UNCOMPUTABLE:
            return False

    def broken_by(self, values: Sequence[float]) -> Place | None:
        """The user's line that made the first guard to fail."""
        binding = Binding(values)
        for guard in self._decided_by(len(values)):
            with contextlib.suppress(*UNCOMPUTABLE):
                if _RELATIONS[guard.relation](binding.number(guard.value), 0):
                    continue
            return self.guards[guard]
        return None

    def _decided_by(self, count: int) -> list[Guard]:
        return [each for each in list(self.guards) if each.value.needs <= count]

    def evaluator(self, numbers: Sequence[object]) -> Callable[..., list[Any]]:
        """A quick function from the symbols' values to those of `numbers`."""
        needs = max((each.needs for each in numbers if isinstance(each, Symbolic)), default=0)
        return self._compiled((), numbers, needs)

    def atoms_behind(self, numbers: Iterable[object], known: Container[int] = ()) -> list[int]:
        """The functions that these numbers need, each after those that it needs itself."""
        found, pending = set[int](), list(numbers)
        while pending:
            terms = number.terms if isinstance(number := pending.pop(), Symbolic) else ()
            for atom in itertools.chain(*terms):
                if atom not in found and atom not in known and self.atoms[atom].function:
                    found.add(atom)
                    pending += self.atoms[atom].arguments
        return sorted(found)

    def _compiled(
        self, guards: Sequence[Guard], numbers: Sequence[object] | None, count: int
    ) -> Callable[..., Any]:
        """A function that gives the numbers, or else whether the guards hold."""
        namespace: dict[str, Any] = {}
        lines = [f"def evaluate({''.join(f'a{atom}, ' for atom in self.order[:count])}*_):"]
        named = set[int]()

        def text(item: object) -> str:
            if not isinstance(item, Symbolic):
                namespace[name := f"c{len(namespace)}"] = item
                return name
            products = [
                " * ".join([*[str(c)] * (c != 1 or not m), *map("a{}".format, m)])
                for m, c in item.terms.items()
            ]
            # Python's compiler recurses over a chain of `+`.
            return " + ".join(products) if len(products) < 64 else f"sum([{', '.join(products)}])"

        def define(items: Sequence[object]) -> None:
            named.update(atoms := self.atoms_behind(items, named))
            for atom in atoms:
                function, arguments = self.atoms[atom][:2]
                lines.append(f"a{atom} = {text(function)}({', '.join(map(text, arguments))})")

        for value, relation in guards:  # an earlier guard may be what makes a later one computable
            define([value])
            lines.append(f"if not {text(value)} {relation} 0: return False")
        define(numbers or ())
        result = "True" if numbers is None else f"[{', '.join(map(text, numbers))}]"
        exec("\n    ".join([*lines, f"return {result}"]), namespace)
        evaluate: Callable[..., Any] = namespace.pop("evaluate")
        return evaluate


_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_RELATIONS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}


def _has_bits(value: float, text: str) -> bool:
    return value.hex() == text


def _has_type(kind: type, function: Callable[..., object], *arguments: object) -> bool:
    try:
        return type(function(*arguments)) is kind
    except UNCOMPUTABLE:
        return False


def _sum(first: Terms, second: Terms) -> Terms:
    return first | {m: first.get(m, 0) + c for m, c in second.items()}


def _product(first: Terms, second: Terms) -> Terms:
    result: Terms = {}
    for left, a in first.items():
        for right, b in second.items():
            monomial = tuple(sorted(left + right))
            result[monomial] = result.get(monomial, 0) + a * b
    return result


def _terms(value: Any) -> Terms:
    return value.terms if type(value) is SymInt else {(): int(value)}


def _is_whole(value: object) -> bool:
    return type(value) in (int, bool, SymInt)


def _operators(function: Binary) -> tuple[Binary, Binary]:
    def forward(self: Symbolic, other: object) -> object:
        return _arithmetic(function, self, other)

    def reflected(self: Symbolic, other: object) -> object:
        return _arithmetic(function, other, self)

    is_polynomial = function in (operator.add, operator.sub, operator.mul)
    return (_remembered(forward), _remembered(reflected)) if is_polynomial else (forward, reflected)


def _remembered(method: Binary) -> Binary:
    """For whole numbers: passes ask the same things many times. A guard need be left only once."""

    def remembering(self: Symbolic, other: object) -> object:
        kind = type(other)
        if kind is not int and kind is not SymInt:
            return method(self, other)
        key = method, kind, other if kind is int else id(other), self.symbols.guards_inequality
        if (result := self.results.get(key)) is None:
            result = self.results[key] = method(self, other)
        return result

    return remembering


def _comparison(function: Binary) -> Binary:
    def compare(self: _Number, other: object) -> object:
        if not isinstance(other, (int, float)):
            return _with_foreign(function, self, other)
        outcome = function(self.hint, hint(other))
        if not (_is_whole(self) and _is_whole(other)):
            self.symbols.guard(computed(function, self, other), "!=" if outcome else "==")
        elif type(difference := self - other) is SymInt:
            if function in (operator.eq, operator.ne):
                self.symbols.guard(difference, "!=" if difference.hint else "==")
            else:
                bound = difference - (function in (operator.gt, operator.le))
                self.symbols.guard(bound if bound.hint >= 0 else -1 - bound, ">=")
        return outcome

    return _remembered(compare)


def _pinning(function: Callable[..., T]) -> Callable[..., T]:
    return lambda self, *arguments: function(self.pinned(), *arguments)


class Symbolic:
    """Any value that depends on the symbols. There is one object for each expression."""

    __slots__ = ("hint", "needs", "results", "symbols", "terms")

    def __init__(self, symbols: Symbols, terms: Terms, hint: Any) -> None:
        self.symbols, self.terms, self.hint = symbols, terms, hint
        self.results: dict[object, object] = {}  # of its operators
        self.needs = max(symbols.atoms[atom].needs for monomial in terms for atom in monomial)

    def pinned(self) -> Any:
        """The hint, on condition that it keeps this value."""
        self.symbols.pins.append((self, user_place()))
        if isinstance(self.hint, float):  # a NaN equals nothing, and 0.0 equals -0.0
            self.symbols.guard(computed(_has_bits, self, self.hint.hex()), "!=")
        else:
            bool(self == self.hint)
        return self.hint

    def __str__(self) -> str:
        return written(self)

    def _written(self, depth: int) -> str:
        def name(number: int) -> str:
            function, arguments = self.symbols.atoms[number][:2]
            if function is None:
                return f"n{self.symbols.order.index(number)}"
            texts = (written(each, depth - 1) for each in arguments)
            return f"{function.__name__}({', '.join(texts)})" if depth else f"t{number}"

        products = ([*[str(c)] * (c != 1 or not m), *map(name, m)] for m, c in self.terms.items())
        return "+".join("*".join(each) for each in list(products)[::-1]).replace("+-", "-")


class _Number(Symbolic):
    """A symbolic number. To `isinstance` it is what its hint is, so argument checks pass it."""

    __slots__ = ()
    __array_priority__ = 1  # so that NumPy's scalars defer to it

    __add__, __radd__ = _operators(operator.add)
    __sub__, __rsub__ = _operators(operator.sub)
    __mul__, __rmul__ = _operators(operator.mul)
    __truediv__, __rtruediv__ = _operators(operator.truediv)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv)
    __mod__, __rmod__ = _operators(operator.mod)
    __pow__, __rpow__ = _operators(operator.pow)
    __divmod__, __rdivmod__ = _operators(divmod)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __int__, __float__, __round__ = _pinning(int), _pinning(float), _pinning(round)
    __reduce_ex__ = _pinning(lambda value, protocol: (type(value), (value,)))
    real, imag = property(lambda self: self), 0

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> object:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __getattr__(self, name: str) -> object:
        getattr(self.hint, name)
        return getattr(self.pinned(), name)

    def _seen_by_the_user(self) -> bool:
        file = self.symbols.is_exposed and sys._getframe(2).f_code.co_filename
        return bool(file and not file.startswith(PACKAGE_FOLDER))

    def __hash__(self) -> int:
        """By identity for the library's caches, and by the pinned number for a user's table."""
        return hash(self.pinned()) if self._seen_by_the_user() else id(self) >> 4

    def __repr__(self) -> str:
        return repr(self.pinned() if self._seen_by_the_user() else self.hint)

    __str__ = __repr__

    def __format__(self, style: str) -> str:
        return format(self.pinned() if self._seen_by_the_user() else self.hint, style)


class SymInt(_Number):
    __slots__ = ()
    __class__ = property(lambda self: int)
    __index__ = _pinning(int)
    __floor__ = __ceil__ = __trunc__ = _Number.__pos__
    __and__, __rand__ = _operators(operator.and_)
    __or__, __ror__ = _operators(operator.or_)
    __xor__, __rxor__ = _operators(operator.xor)
    __lshift__, __rlshift__ = _operators(operator.lshift)
    __rshift__, __rrshift__ = _operators(operator.rshift)

    def __invert__(self) -> int:
        return -1 - self  # type: ignore[no-any-return]


class SymFloat(_Number):
    __slots__ = ()
    __class__ = property(lambda self: float)

    def __floor__(self) -> int:
        return computed(math.floor, self)  # type: ignore[no-any-return]

    def __ceil__(self) -> int:
        return computed(math.ceil, self)  # type: ignore[no-any-return]


def _with_foreign(function: Binary, first: object, second: object) -> object:
    """A tensor has reflected operators. Other kinds of number, such as NumPy's, need the value."""
    other = second if isinstance(first, Symbolic) else first
    if not isinstance(other, complex) and not hasattr(other, "__array_interface__"):
        return NotImplemented
    return function(*(x.pinned() if isinstance(x, Symbolic) else x for x in (first, second)))


def _arithmetic(function: Binary, first: Any, second: Any) -> object:
    if not all(isinstance(each, (int, float)) for each in (first, second)):
        return _with_foreign(function, first, second)
    if function is divmod:
        return first // second, first % second
    if _is_whole(first) and _is_whole(second):
        symbols = (first if type(first) is SymInt else second).symbols
        if function is operator.add:
            return symbols.polynomial(_sum(_terms(first), _terms(second)))
        if function is operator.sub:
            negated = {m: -c for m, c in _terms(second).items()}
            return symbols.polynomial(_sum(_terms(first), negated))
        if function is operator.mul:
            return symbols.polynomial(_product(_terms(first), _terms(second)))
        if function is operator.pow and type(second) is int and 0 <= second <= 8:
            return math.prod([first] * second)
        if function in (operator.floordiv, operator.mod) and second > 0:
            whole, rest = split(first, second)
            if at_least(rest, 0) and at_least(second - 1, rest):
                return whole if function is operator.floordiv else rest
            is_natural = function is operator.mod or at_least(first, 0)
            return computed(function, first, second, lowest=0 if is_natural else None)
    result = computed(function, first, second)
    if function in _DIVISIONS:
        bool(second != 0)  # the user's Python may catch the error, so a replay must not meet it
    elif function in (operator.pow, operator.lshift, operator.rshift):
        kind = type(hint(result))
        result.symbols.guard(computed(_has_type, kind, function, first, second), "!=")
    return result


def hint(value: N) -> N:
    """The value in the recorded call, with no guard: for choices that only affect speed."""
    return value.hint if isinstance(value, Symbolic) else value


def is_symbolic(*values: object) -> bool:
    for each in values:  # noqa: SIM110 - faster than `any`
        if isinstance(each, Symbolic):
            return True
    return False


def written(value: object, depth: int = 6) -> str:
    """As an expression, such as `3*n0+2`. Functions nested beyond `depth` are only numbered."""
    return value._written(depth) if isinstance(value, Symbolic) else str(value)


def computed(function: Callable[..., T], *arguments: object, lowest: int | None = None) -> T:
    """`function(*arguments)`, put off until the symbols have values. It must be pure."""
    for each in arguments:
        if isinstance(each, Symbolic):
            result: T = each.symbols.applied(function, arguments, lowest)
            return result
    return function(*arguments)


def at_least(value: int, bound: int) -> bool:
    """Whether `value >= bound` is sure without a new guard."""
    difference: Any = value - bound
    if type(difference) is not SymInt:
        return bool(difference >= 0)
    least = difference.symbols.least(difference) if difference.hint >= 0 else None
    return least is not None and least >= 0


def is_same(first: int, second: int) -> bool:
    """Whether they are equal for all values of the symbols, so that no guard is needed."""
    return first is second or (type(first) is int is type(second) and first == second)


def split(value: int, divisor: int) -> tuple[int, int]:
    """A quotient and a rest, with no guard. The rest has the terms that could not be divided."""
    if type(value) is not SymInt and type(divisor) is not SymInt:  # type: ignore[comparison-overlap]
        return divmod(value, divisor)
    symbols = next(x.symbols for x in (value, divisor) if isinstance(x, Symbolic))

    def by_degree(value: int) -> list[tuple[Monomial, int]]:
        return sorted(_terms(value).items(), key=lambda term: (len(term[0]), term[0]))[::-1]

    (lead, factor), whole, rest = by_degree(divisor)[0], 0, 0
    while type(value) is not int or value:
        monomial, coefficient = by_degree(value)[0]
        others = list(monomial)
        fits = all(atom in others and not others.remove(atom) for atom in lead)
        if fits and (not coefficient % factor or (not monomial and coefficient // factor)):
            part = symbols.polynomial({tuple(others): coefficient // factor})
            whole, value = whole + part, value - part * divisor
        else:
            part = symbols.polynomial({monomial: coefficient})
            rest, value = rest + part, value - part
    return whole, rest


def quotient(value: int, divisor: int) -> int | None:
    """`value / divisor`, if that is whole for all values of the symbols."""
    whole, rest = split(value, divisor)
    return whole if type(rest) is int and not rest else None


def content(value: int) -> int:
    """The largest constant that divides it."""
    return math.gcd(*_terms(value).values())


def index(value: Any) -> int:
    """`operator.index`, for a size or a position: it leaves a symbolic one as it is."""
    return value if type(value) in (int, SymInt) else operator.index(value)


def truncated(value: float) -> int:
    """`int(value)`, which leaves a symbolic number symbolic."""
    return value if type(value) is SymInt else computed(int, value)  # type: ignore[comparison-overlap]


class Binding:
    """Values for the symbols. They may be numbers, or expressions in other symbols."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = values
        self._atoms: dict[int, object] = {}
        self._known: dict[int, tuple[Symbolic, object]] = {}  # by the id of each number

    def number(self, value: Any) -> Any:
        if not isinstance(value, Symbolic):
            return value
        if known := self._known.get(id(value)):
            return known[1]
        total: Any = None
        for monomial, coefficient in value.terms.items():
            term: Any = None if coefficient == 1 and monomial else coefficient
            for atom in monomial:
                factor = self._atom(value.symbols, atom)
                term = factor if term is None else term * factor
            total = term if total is None else total + term
        self._known[id(value)] = value, total
        return total

    def _atom(self, symbols: Symbols, number: int) -> Any:
        if number not in self._atoms:
            function, arguments, _, needs = symbols.atoms[number]
            if function is None:
                return self.values[needs - 1]
            for atom in (*symbols.atoms_behind(arguments, self._atoms), number):
                self._atoms[atom] = self._applied(*symbols.atoms[atom][:2])
        return self._atoms[number]

    def _applied(self, function: Any, arguments: tuple[object, ...]) -> object:
        values = [self.number(each) for each in arguments]
        is_operator = getattr(operator, function.__name__, None) is function
        return function(*values) if is_operator else computed(function, *values)
