"""Code that passes a call on. It is swapped into functions that must keep their identity."""

from __future__ import annotations

import dis
import functools
import inspect
from types import CodeType, FrameType, FunctionType
from typing import Any

# The unreachable line gives it free variables, since a function accepts only code with as many
# of those as it has cells.
_ASKING = """
def outer({cells}):
    def ask(*args, _entry, **kwargs):
        return _entry.call(args, kwargs)
        [{cells}]
"""
# Spelling the parameters out takes half the time of `*args`, and a quarter of `**kwargs`.
_WATCHING = """
def outer(_operator, _public):
    def public({parameters}):
        try:
            return {call}
        except Exception:
            _offer = _late_offer(_public)
            if _offer is None:
                raise
        return _offer()
"""


@functools.cache
def _inner_code(source: str) -> CodeType:
    code = compile(source, __file__, "exec")
    for _ in range(2):
        code = next(each for each in code.co_consts if isinstance(each, CodeType))
    return code


def asking_code(like: CodeType) -> CodeType:
    """Hands every call to the object that is the default of the keyword `_entry`."""
    cells = ", ".join(f"cell{at}" for at in range(len(like.co_freevars)))
    return _inner_code(_ASKING.format(cells=cells))


def _parameters(code: CodeType) -> tuple[list[str], list[str], str | None, str | None]:
    """The positional and keyword-only names, and those of `*args` and `**kwargs`."""
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = next(names) if code.co_flags & inspect.CO_VARARGS else None
    return (
        positional,
        keywords,
        rest,
        next(names) if code.co_flags & inspect.CO_VARKEYWORDS else None,
    )


def watching_code(like: CodeType) -> CodeType:
    """Calls `_operator`, which has the parameters of `like`, and `_late_offer` if that fails."""
    positional, keywords, rest, extra = _parameters(like)
    passed = [*positional, *[f"*{rest}"] * bool(rest), *(f"{name}={name}" for name in keywords)]
    declared = [*positional, *[f"*{rest or ''}"] * bool(rest or keywords), *keywords]
    if like.co_posonlyargcount:
        declared.insert(like.co_posonlyargcount, "/")
    call = f"_operator({', '.join(passed)})"
    if extra:
        declared.append(f"**{extra}")
        call = f"_operator({', '.join([*passed, declared[-1]])}) if {extra} else {call}"
    return _inner_code(_WATCHING.format(parameters=", ".join(declared), call=call))


def _keywords_given(caller: FrameType | None) -> tuple[str, ...]:
    """The keywords of the call that a frame is making, if its bytecode spells them out."""
    if caller is None:
        return ()
    instructions = dis.get_instructions(caller.f_code)
    done = [x for x in instructions if x.offset <= caller.f_lasti and x.opname != "PRECALL"]
    before, call = done[-2:]
    is_named = before.opname == "KW_NAMES" or call.opname == "CALL_KW"
    return caller.f_code.co_consts[before.arg or 0] if is_named else ()


def arguments_of(frame: FrameType) -> list[Any]:
    """Every value that a frame was called with. This is much quicker than `call_of`."""
    (positional, keywords, rest, extra), values = _parameters(frame.f_code), frame.f_locals
    named = [values[name] for name in (*positional, *keywords)]
    return [*named, *(values[rest] if rest else ()), *(values[extra].values() if extra else ())]


def call_of(function: FunctionType, frame: FrameType) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments and keywords that a frame of `function` was called with."""
    (positional, keywords, rest, extra), values = _parameters(frame.f_code), frame.f_locals
    defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
    defaults |= function.__kwdefaults__ or {}
    named, more = _keywords_given(frame.f_back), values[rest] if rest else ()
    given = [
        name
        for name in (*positional, *keywords)
        if name in named or name not in defaults or values[name] is not defaults[name]
    ]
    count = len(positional)
    if not more:
        count = next((at for at, name in enumerate(positional) if name in named), count)
        while count and positional[count - 1] not in given:
            count -= 1
    kwargs = {name: values[name] for name in given if name not in positional[:count]}
    args = (*(values[name] for name in positional[:count]), *more)
    return args, kwargs | (values[extra] if extra else {})
