"""The written form of each rule of the grammar. Lark calls a method as it reduces the rule of that name."""

import math
from dataclasses import replace
from typing import Any

from lark import Token, Transformer

from mrfdsl.language import written
from mrfdsl.language.layout import span_of
from mrfdsl.language.mistakes import Mistake
from mrfdsl.language.syntax import Constant, Node, Span

type Parts = list[Any]


def _between(first: Token | Node, last: Token | Node) -> Span:
    start = first.start_pos if isinstance(first, Token) else first.span.start
    end = last.end_pos if isinstance(last, Token) else last.span.end
    return Span(start or 0, end or 0)


class Builder(Transformer):
    def set_statement(self, parts: Parts) -> written.Set:
        return written.Set(*parts)

    def const_statement(self, parts: Parts) -> written.Const:
        return written.Const(*parts)

    def variable_statement(self, parts: Parts) -> written.Variables:
        role, words, _, domain = parts
        return written.Variables(role.value, words, domain)

    def param_statement(self, parts: Parts) -> written.Params:
        *entries, options = parts
        return written.Params(tuple(entries), options or ())

    def potential_statement(self, parts: Parts) -> written.Potential:
        return written.Potential(*parts)

    def clique_statement(self, parts: Parts) -> written.Clique:
        name, scope, loops, condition, options, potential = parts
        return written.Clique(name, scope, loops or (), condition, options or (), potential)

    def require_statement(self, parts: Parts) -> written.Require:
        test, loops, condition = parts
        return written.Require(test, loops or (), condition)

    def require_if(self, parts: Parts) -> written.Require:
        test, condition = parts
        return written.Require(test, (), condition)

    def entry(self, parts: Parts) -> written.Entry:
        word, value = parts
        return written.Entry(word, value, span=_between(word, value or word))

    def loop(self, parts: Parts) -> written.Loop:
        names, over = parts
        return written.Loop(names, over, span=_between(names[0], over))

    def option(self, parts: Parts) -> written.Call:
        name, _, arguments, close = parts
        return written.Call(name, arguments or (), span=_between(name, close or name))

    call = option

    def range(self, parts: Parts) -> written.Dots:
        return written.Dots(*parts, span=_between(*parts))

    def braces(self, parts: Parts) -> written.Braces:
        start, elements, close = parts
        return written.Braces(elements or (), span=_between(start, close))

    def element(self, parts: Parts) -> written.Element:
        labels = tuple(part for part in parts if isinstance(part, Constant))
        return written.Element(labels, span=_between(parts[0], parts[-1]))

    def bare_label(self, parts: Parts) -> Constant:
        return Constant(parts[0].text, span=parts[0].span)

    def choice(self, parts: Parts) -> written.Apply:
        chosen, test, otherwise = parts
        return written.Apply("if", (test, chosen, otherwise), span=_between(chosen, otherwise))

    def chain(self, parts: Parts) -> written.Chain:
        operators = tuple(token.value for token in parts[1::2])
        return written.Chain(tuple(parts[::2]), operators, span=_between(parts[0], parts[-1]))

    disjunction = conjunction = test = sum = product = chain

    def membership(self, parts: Parts) -> written.Term:
        item, negated, _, within = parts
        member = written.Membership(item, within, span=_between(item, within))
        return written.Apply("not", (member,), span=member.span) if negated else member

    def prefix(self, parts: Parts) -> written.Term:
        operator, operand = parts
        span = _between(operator, operand)
        if operator == "+":
            return replace(operand, span=span)
        if operator == "-" and isinstance(operand, Constant) and not isinstance(operand.value, str):
            return Constant(-operand.value, span=span)
        return written.Apply("neg" if operator == "-" else "not", (operand,), span=span)

    signed_label = prefix

    def power(self, parts: Parts) -> written.Apply:
        return written.Apply("^", tuple(parts), span=_between(*parts))

    def group(self, parts: Parts) -> written.Term:
        start, term, close = parts
        return replace(term, span=_between(start, close))

    def array(self, parts: Parts) -> written.Brackets:
        start, items, close = parts
        return written.Brackets(items, span=_between(start, close))

    def comprehension(self, parts: Parts) -> written.Comprehension:
        name, _, term, loops, condition, close = parts
        return written.Comprehension(name, term, loops, condition, span=_between(name, close))

    def word(self, parts: Parts) -> written.Word:
        name, _, indices, close = parts
        return written.Word(name, indices or (), span=_between(name, close) if close else name.span)

    def several(self, parts: Parts) -> tuple[Node, ...]:
        return tuple(parts)

    arguments = elements = loops = names = options = words = several

    def name(self, parts: Parts) -> written.Name:
        return written.Name(parts[0].strip("`"), span=span_of(parts[0]))

    def text(self, parts: Parts) -> Constant:
        return Constant(parts[0][1:-1], span=span_of(parts[0]))

    def number(self, parts: Parts) -> Constant:
        """A whole number is an integer however it is written, so that `1.0` is the label 1."""
        digits, span = parts[0], span_of(parts[0])
        value = float(digits)
        if math.isinf(value):
            raise Mistake(span, "This number is too large. The largest is about 1.8e308.")
        if digits.isdigit() and len(digits) <= 18:
            return Constant(int(digits), span=span)
        return Constant(int(value) if value.is_integer() and value < 2**53 else value, span=span)
