"""Expressions as source code, in any language that has infix arithmetic and function calls."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from treerules.compile.stages import Segments
from treerules.model.expressions import Expression, interpret

_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_OF_WHOLE_VECTORS = ("largest", "total", "first_highest")


def uses(expressions: Sequence[Expression], operator: str) -> bool:
    return any(interpret(expressions, lambda part, below: part.operator == operator or any(below)))


class InfixCode(str):
    """Code that needs parentheses to be an operand."""


class FormulaPrinter:
    """Prints a vector element by element. A language adds its patterns, or a method for each operator."""

    patterns: Mapping[str, str] = {}
    """`{0}` stands for the first operand, and `{all}` for a list of them all."""

    def __init__(self, inputs: Mapping[str, Sequence[str]]) -> None:
        self.inputs = inputs
        self.lines: list[str] = []
        self._names: Counter[str] = Counter()

    def print(self, expressions: Sequence[Expression]) -> list[list[str]]:
        """The code for the elements of each expression."""
        return interpret(expressions, self._elements)

    def number(self, value: float) -> str:
        return repr(value)

    def grouped(self, code: str) -> str:
        return f"({code})" if isinstance(code, InfixCode) else code

    def define(self, name: str, code: str) -> str:
        """Compute a value once, and return what refers to it."""
        if code.isidentifier():
            return code
        self.lines.append(f"{name} = {code}")
        return name

    def select(self, elements: list[str], indices: Sequence[int]) -> list[str]:
        return [elements[index] for index in indices]

    def vector(self, parts: list[list[str]]) -> list[str]:
        return [code for part in parts for code in part]

    def numbers(self, values: Sequence[float]) -> list[str]:
        return list(map(self.number, values))

    def _elements(self, part: Expression, operands: list[list[str]]) -> list[str]:
        if part.operator == "input":
            return list(self.inputs[part.detail])
        if part.operator == "constant":
            return [self.number(part.detail)]
        if part.operator == "select":
            return self.select(operands[0], part.detail)
        if part.operator == "vector":
            return self.vector(operands)
        if part.operator == "numbers":
            return self.numbers(part.detail)
        if part.operator in _OF_WHOLE_VECTORS:
            return [self._spelt(part, operands[0])]
        width = max(map(len, operands))
        if part.operator == "named":
            self._names[part.detail] += 1
            name = part.detail + str(self._names[part.detail]) * (self._names[part.detail] > 1)
            names = [f"{name}_{index + 1}" for index in range(width)] if width > 1 else [name]
            return list(map(self.define, names, operands[0]))
        return [self._spelt(part, [each[index % len(each)] for each in operands]) for index in range(width)]

    def _spelt(self, part: Expression, operands: list[str]) -> str:
        if part.operator in _INFIX:
            return InfixCode(f" {_INFIX[part.operator]} ".join(map(self.grouped, operands)))
        if part.operator == "negate":
            return InfixCode(f"-{self.grouped(operands[0])}")
        if part.operator == "if_above" and operands[0] == operands[1]:
            return operands[3]
        if part.operator in self.patterns:
            return self.patterns[part.operator].format(*operands, all=", ".join(operands), detail=part.detail)
        method: Callable[..., str] = getattr(self, part.operator)
        return method(operands) if part.detail is None else method(operands, part.detail)


class NumpyPrinter(FormulaPrinter):
    """Here a whole vector is one element: an array of rows by scores. A class is its index."""

    patterns: Mapping[str, str] = {
        "abs": "np.abs({0})",
        "exp": "np.exp({0})",
        "log1p": "np.log1p({0})",
        "greatest": "np.maximum({all})",
        "least": "np.minimum({all})",
        "positive": "np.where({0} > 0, 1.0, 0.0)",
        "if_above": "np.where({0} > {1}, {2}, {3})",
        "power_of_two": "np.ldexp(1.0, {0}.astype(np.intc))",
        "largest": "np.max({0}, axis=1, keepdims=True)",
        "total": "np.sum({0}, axis=1, keepdims=True)",
        "exceeds": "np.array({detail}).take({0} > {1})",
        "first_highest": "np.array({detail}).take({0}.argmax(axis=1, keepdims=True))",
    }

    def select(self, elements: list[str], indices: Sequence[int]) -> list[str]:
        return [f"{elements[0]}.take({list(indices)}, axis=1)"]

    def vector(self, parts: list[list[str]]) -> list[str]:
        return [f"np.concatenate([{', '.join(code for (code,) in parts)}], axis=1)"]

    def numbers(self, values: Sequence[float]) -> list[str]:
        return [f"np.array({list(values)})"]

    def interpolate(self, operands: list[str], segments: Segments) -> str:
        """`np.interp` may fuse the product with the sum, which rounds otherwise."""
        name = f"table_{len(self.lines)}"
        table = self.define(name, f"np.array({list(map(list, segments))})")
        value = self.define(f"{name}_value", f"{operands[0]}.clip({table}[0, 0], {table}[0, -1])")
        found = self.define(f"{name}_found", f'{table}[:, {table}[0].searchsorted({value}, "right") - 1]')
        return InfixCode(f"{found}[1] * ({value} - {found}[0]) + {found}[2]")
