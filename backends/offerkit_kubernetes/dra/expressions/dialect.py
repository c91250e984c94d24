"""Rewrites an expression, so that plain CEL gives the answer that Kubernetes gives.

There, a domain that the device lacks reads as an empty map, though `in`, `size` and loops see only
the real ones. And it is an error to compare a version with a string, where CEL says false.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from enum import Enum, auto

from offerkit_kubernetes.dra.expressions.facts import SelectorError
from offerkit_kubernetes.dra.expressions.tree import Tree, is_binding, parts, string, walk


class Role(Enum):
    DEVICE = auto()
    DOMAINS = auto()  # Its `attributes` or its `capacity`.


Scope = Mapping[str, Role | None]

# A and B stand for the operands.
_LOOKUPS = {
    "_[_]": "A[?B].orValue({})",
    "_[?_]": "optional.of(A[?B].orValue({}))",
    "_?._": "optional.of(A[?B].orValue({}))",
    "has": "true",
}
_EQUALS = """cel.bind(left__, A, cel.bind(right__, B,
    type(left__) == map && type(right__) != map && right__ != null
    ? mismatch__() : left__ == right__))"""
_BLIND = {"@in", "size", "type", "_==_", "_!=_"}  # These look up no key.
_DOMAINS = (string("attributes"), string("capacity"))


class Dialect:
    def __init__(self, compile: Callable[[str], Tree]) -> None:
        self._templates = {text: compile(text) for text in (*_LOOKUPS.values(), _EQUALS)}

    def rewrite(self, tree: Tree) -> None:
        self._visit(tree, {"device": Role.DEVICE})

    def _visit(self, tree: Tree, scope: Scope) -> Role | None:
        """Rewrites the tree in place, and says which part of the device it yields, if any."""
        match tree:
            case {"ident": {"name": name}}:
                return scope.get(name)
            case {"loop": loop}:
                return self._loop(loop, scope)
            case {"select": {"operand": operand, "field": field} as select}:
                how = "has" if select.get("test") else "_[_]"
                return self._lookup(tree, how, operand, string(field), scope)
            case {"call": {"function": how, "args": [operand, key]}} if how in _LOOKUPS:
                return self._lookup(tree, how, operand, key, scope)
        roles = [self._visit(part, scope) for part in parts(tree)]
        function = tree.get("call", {}).get("function")
        if function == "dyn" or (function == "_?_:_" and roles[1] == roles[2]):
            return roles[-1]
        if function not in _BLIND:
            _must_not_escape(*roles)
        if function == "_==_":
            self._replace(tree, _EQUALS, *tree["call"]["args"])
        return None

    def _lookup(self, tree: Tree, how: str, operand: Tree, key: Tree, scope: Scope) -> Role | None:
        role = self._visit(operand, scope)
        self._visit(key, scope)
        if role is Role.DOMAINS:
            self._replace(tree, _LOOKUPS[how], operand, key)
        elif role is Role.DEVICE and how != "has" and (key in _DOMAINS or "constant" not in key):
            if how == "_[_]" and key in _DOMAINS:
                return Role.DOMAINS
            _must_not_escape(role)
        return None

    def _loop(self, loop: Tree, scope: Scope) -> Role | None:
        self._visit(loop["range"], scope)
        after = {**scope, loop["accumulator"]: self._visit(loop["start"], scope)}
        if not is_binding(loop):
            inside = after | {loop["item"]: None, loop.get("second_item", ""): None}
            self._visit(loop["condition"], inside)
            self._visit(loop["step"], inside)
        return self._visit(loop["result"], after)

    def _replace(self, tree: Tree, template: str, *operands: Tree) -> None:
        made, given = deepcopy(self._templates[template]), dict(zip("AB", operands, strict=True))
        for part in list(walk(made)):
            if operand := given.get(part.get("ident", {}).get("name")):
                part.clear()
                part.update(operand)
        tree.clear()
        tree.update(made)


def _must_not_escape(*roles: Role | None) -> None:
    """A lookup in a value that has gone out of sight could not be rewritten."""
    if any(roles):
        raise SelectorError(
            "offerkit cannot follow device, device.attributes or device.capacity"
            " into a list, a map or an optional"
        )
