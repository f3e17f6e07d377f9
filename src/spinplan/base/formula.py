"""Arithmetic that users type, such as a scan's duration. It is parsed, never run as code."""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from spinplan.base.errors import InputError, choose
from spinplan.base.limits import Limit

_LENGTH = Limit("characters", 200)
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
}


def calculate(formula: str, names: Mapping[str, Any]) -> np.ndarray:
    """The value of `formula`, which holds numbers, `names`, brackets, + - * / **, max() and at most one < or <=."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return np.float64(number)
            case ast.Name(id=name):
                return np.asarray(choose(names, name, "name in a formula"), float)
            case ast.UnaryOp(op=op, operand=operand):
                return _OPERATORS[type(op)](value(operand))
            case ast.BinOp(left=left, op=op, right=right) | ast.Compare(left=left, ops=[op], comparators=[right]):
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.Call(func=ast.Name(id="max"), args=[_, _, *_] as arguments, keywords=[]):
                return reduce(np.maximum, map(value, arguments))
        raise SyntaxError

    _LENGTH.check(len(formula), "The formula")
    try:
        with np.errstate(all="ignore"):
            return np.asarray(value(ast.parse(formula.strip(), mode="eval").body))
    except InputError:
        raise
    except (SyntaxError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read the formula {formula!r}. Use numbers, settings, + - * / ** and max()."
        ) from error
