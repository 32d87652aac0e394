"""A formula as MathML, which browsers set with no script."""

import html
from typing import Any

import sympy
from sympy.printing.mathml import MathMLPresentationPrinter

_MOST_TERMS = 60


def terms(formula: Any) -> list[str]:
    """The terms of a sum, apart, so that lines can break between them."""
    found = sympy.Add.make_args(formula)
    printer = _Printer({"mul_symbol": "dot"})
    return [*map(printer.doprint, found[:_MOST_TERMS]), *["<mo>…</mo>"] * (len(found) > _MOST_TERMS)]


class _Printer(MathMLPresentationPrinter):
    """SymPy's own leaves names unescaped, keeps only one index of a sum, and has no form for cases."""

    def _node(self, tag: str, *children: Any) -> Any:
        node = self.dom.createElement(tag)
        for child in children:
            node.appendChild(self.dom.createTextNode(html.escape(child, False)) if isinstance(child, str) else child)
        return node

    def _row(self, *parts: Any) -> Any:
        """Expressions, and signs as text."""
        return self._node("mrow", *(self._node("mo", p) if isinstance(p, str) else self._print(p) for p in parts))

    def _print_Symbol(self, symbol: Any, style: str = "plain") -> Any:
        return self._node("mi", symbol.name)

    def _print_Indexed(self, item: Any) -> Any:
        indices = [part for index in item.indices for part in (",", index)][1:]
        return self._node("msub", self._print(item.base.label), self._row(*indices))

    def _print_Sum(self, total: Any) -> Any:
        signs = [
            self._node("munderover", self._node("mo", "∑"), self._row(index, "=", low), self._print(high))
            for index, low, high in reversed(total.limits)
        ]
        term = total.function
        return self._node("mrow", *signs, self._row("(", term, ")") if term.is_Add else self._print(term))

    def _print_Piecewise(self, cases: Any) -> Any:
        parts = [
            part
            for value, test in cases.args
            for part in ((value,) if test is sympy.true else (value, "if", test, "else"))
        ]
        return self._row("(", *parts, ")")
