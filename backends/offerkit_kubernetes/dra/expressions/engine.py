"""Compiles and runs expressions in this process, with no limit on what they cost."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from cel_expr_python import cel

from offerkit_kubernetes.dra.expressions import tree, values
from offerkit_kubernetes.dra.expressions.dialect import Dialect
from offerkit_kubernetes.dra.expressions.facts import Facts, SelectorError

_T = cel.Type
_LIBRARIES = """
name: dra
extensions:
- {name: bindings}
- {name: lists, version: latest}
- {name: optional, version: latest}
- {name: sets}
- {name: strings, version: latest}
- {name: two-var-comprehensions}
"""
_PAIR = [_T.MAP, _T.MAP]
# A name, the result, the code and each list of parameters. A name with a dot first is a method's.
_FUNCTIONS: list[tuple[str, cel.Type, Callable[..., Any], list[list[cel.Type]]]] = [
    ("quantity", _T.DYN, values.quantity, [[_T.STRING]]),
    ("isQuantity", _T.BOOL, values.succeeds(values.quantity), [[_T.STRING]]),
    ("sign", _T.INT, lambda q: values.compare(q, values.quantity("0")), [[_T.MAP]]),
    (".add", _T.DYN, values.add, [_PAIR, [_T.MAP, _T.INT]]),
    (".sub", _T.DYN, lambda q, other: values.add(q, other, -1), [_PAIR, [_T.MAP, _T.INT]]),
    (".asApproximateFloat", _T.DOUBLE, values.as_float, [[_T.MAP]]),
    (".asInteger", _T.INT, values.as_integer, [[_T.MAP]]),
    (".isInteger", _T.BOOL, values.succeeds(values.as_integer), [[_T.MAP]]),
    ("semver", _T.DYN, values.semver, [[_T.STRING], [_T.STRING, _T.BOOL]]),
    ("isSemver", _T.BOOL, values.succeeds(values.semver), [[_T.STRING], [_T.STRING, _T.BOOL]]),
    (".major", _T.INT, lambda v: values.precedence(v)[0], [[_T.MAP]]),
    (".minor", _T.INT, lambda v: values.precedence(v)[1], [[_T.MAP]]),
    (".patch", _T.INT, lambda v: values.precedence(v)[2], [[_T.MAP]]),
    (".compareTo", _T.INT, values.compare, [_PAIR]),
    (".isGreaterThan", _T.BOOL, lambda a, b: values.compare(a, b) > 0, [_PAIR]),
    (".isLessThan", _T.BOOL, lambda a, b: values.compare(a, b) < 0, [_PAIR]),
    (".isSorted", _T.BOOL, lambda items: items == sorted(items), [[_T.LIST]]),
    (".sum", _T.DYN, sum, [[_T.LIST]]),
    (".min", _T.DYN, min, [[_T.LIST]]),
    (".max", _T.DYN, max, [[_T.LIST]]),
    ("mismatch__", _T.BOOL, values.mismatch, [[]]),
]

_PLAIN_LENGTH = 1000
# None of these gives a result that is much larger than its operands.
_PLAIN_CALLS = {
    *("_&&_", "_||_", "!_", "_?_:_", "_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "@in"),
    *("_[_]", "_[?_]", "_?._", "orValue", "hasValue", "value", "-_", "_-_", "_*_", "_/_", "_%_"),
    *("size", "int", "contains", "startsWith", "endsWith", "lowerAscii", "upperAscii"),
    *(name.lstrip(".") for name, *_ in _FUNCTIONS),
}


def _declare(
    name: str, result: cel.Type, code: Callable[..., Any], signatures: list[list[cel.Type]]
) -> cel.FunctionDecl:
    overloads = [
        cel.Overload(f"{name}{n}", result, parameters, name.startswith("."), code)
        for n, parameters in enumerate(signatures)
    ]
    return cel.FunctionDecl(name.lstrip("."), overloads)


def _environment(*variables: str) -> cel.Env:
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(_LIBRARIES),
        variables=dict.fromkeys(variables, _T.DYN),
        functions=[_declare(*each) for each in _FUNCTIONS],
    )


_ENV = _environment("device")
_DIALECT = Dialect(lambda text: tree.read(_environment("A", "B").compile(text).serialize()))


def is_plain(expression: str) -> bool:
    """Whether it is short, has no loop and builds no value, so that it cannot cost much."""
    if len(expression) > _PLAIN_LENGTH:
        return False
    try:
        parsed = tree.read(_ENV.compile(expression, disable_check=True).serialize())
        return all(map(_is_plain_step, tree.walk(parsed)))
    except RuntimeError:
        return False


def _is_plain_step(step: tree.Tree) -> bool:
    match step:
        case {"call": {"function": "matches", "args": [*_, {"constant": pattern}]}}:
            # Counts and Unicode classes can make a short pattern take 0.3 s to compile.
            return b"{" not in pattern and b"\\p" not in pattern.lower()
        case {"call": {"function": function}}:
            return function in _PLAIN_CALLS
        case {"loop": loop}:
            return tree.is_binding(loop)
        case {"list": _} | {"map": _}:
            return all("constant" in part for part in tree.parts(step))
    return True


def evaluate(expression: str, facts: Facts) -> bool:
    program = _program(expression)
    if isinstance(program, str):
        raise SelectorError(program)
    try:
        result = program.eval(data={"device": _device(facts)})
        kind = result.type()
    except (RuntimeError, ValueError, OverflowError) as error:
        raise SelectorError(_reworded(str(error))) from None
    if kind == _T.ERROR:
        raise SelectorError(_reworded(result.value()))
    if kind != _T.BOOL:
        raise SelectorError("its result is not true or false")
    return bool(result.value())


@lru_cache(1024)
def _program(expression: str) -> cel.Expression | str:
    """The expression ready to run, or why it cannot."""
    try:
        checked = tree.read(_ENV.compile(expression).serialize())
        _DIALECT.rewrite(checked)
        return _ENV.deserialize(tree.write(checked))
    except (RuntimeError, ValueError, SelectorError) as error:
        return _reworded(str(error))


@lru_cache(1024)
def _device(facts: Facts) -> dict[str, object]:
    parts: dict[str, dict[str, dict[str, object]]] = {"attributes": {}, "capacity": {}}

    def put(part: str, qualified: str, value: object) -> None:
        domain, _, name = qualified.rpartition("/")
        parts[part].setdefault(domain or facts.driver, {})[name] = value

    for name, kind, value in facts.attributes:
        if kind not in ("string", "int", "bool", "version"):
            raise SelectorError(f"offerkit cannot read the device's attribute {name}")
        put("attributes", name, values.semver(str(value)) if kind == "version" else value)
    for name, amount in facts.capacity:
        put("capacity", name, values.quantity(amount))
    return {"driver": facts.driver, "allowMultipleAllocations": facts.shareable, **parts}


def _reworded(message: str) -> str:
    """The library's first line, without its codes, and in plainer words if it is a common one."""
    if unknown := re.findall(r"undeclared reference to '([^']+)'", message):
        return f"offerkit does not have {', '.join(list(dict.fromkeys(unknown))[:3])}"
    line = re.sub(r"^(?:[A-Z_]+: )+(?:<input>:\S+ )?| \[[A-Z_]+\]$", "", message.partition("\n")[0])
    return re.sub(r"^Key not found in map ?:", "no such key:", line)[:200]
