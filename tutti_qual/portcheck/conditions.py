"""Evaluates `#if` without the vendor's SDK: true, false, or None where only the SDK could say."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_TERM = re.compile(
    r"defined\s*\(\s*(?P<a>\w+)\s*\)|defined\s+(?P<b>\w+)"
    r"|(?P<number>0[xX][\da-fA-F]+|\d+)[uUlL]*|(?P<name>\w+)(?P<call>\s*\([^()]*\))?"
)


def evaluate(
    text: str, defined: Callable[[str], bool | None], value: Callable[[str], int | None]
) -> bool | None:
    def term(match: re.Match[str]) -> str:
        if name := match["a"] or match["b"]:
            return f" {defined(name)} "
        return f" {match['number'] or (None if match['call'] else value(match['name']))} "

    python = _TERM.sub(term, text).replace("&&", " and ").replace("||", " or ")
    try:
        # Python's ~ binds as tightly as C's !, which `not` does not.
        result = _value(ast.parse(re.sub("!(?!=)", "~", python).strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        return None
    return None if result is None else bool(result)


def both(*truths: bool | None) -> bool | None:
    return False if False in truths else None if None in truths else True


def negate(truth: int | None) -> bool | None:
    return None if truth is None else not truth


def _value(node: ast.expr) -> int | None:
    match node:
        case ast.Constant(value=int(number)):
            return number
        case ast.UnaryOp(op=ast.Invert()):
            return negate(_value(node.operand))
        case ast.BoolOp(op=ast.And()):
            return both(*(negate(negate(_value(each))) for each in node.values))
        case ast.BoolOp():
            return negate(both(*(negate(_value(each)) for each in node.values)))
        case ast.BinOp(left=left, op=op, right=right):
            return _apply(op, left, right)
        case ast.Compare(left=left, ops=[comparison], comparators=[right]):
            return _apply(comparison, left, right)
    return None


def _apply(op: ast.AST, *operands: ast.expr) -> int | None:
    left, right = map(_value, operands)
    if left is None or right is None or type(op) not in _OPERATORS:
        return None
    return int(_OPERATORS[type(op)](left, right))
