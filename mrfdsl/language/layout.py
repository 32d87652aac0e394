"""Cutting a model's tokens into statements, by brackets and indentation."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from lark import Token

from mrfdsl.language.syntax import Span

STATEMENTS = ("set", "const", "var", "hidden", "input", "param", "potential", "clique", "require")
RESERVED = ("and", "else", "for", "if", "in", "not", "or", "with")
CLOSER = {"(": ")", "[": "]", "{": "}"}
NESTING = {"LPAR": 1, "LSQB": 1, "LBRACE": 1, "RPAR": -1, "RSQB": -1, "RBRACE": -1}
NAMES = ("NAME", "BACKTICKED")

_KEYWORDS = {word.upper() for word in STATEMENTS + RESERVED}


def span_of(token: Token) -> Span:
    return Span(token.start_pos or 0, token.end_pos or 0)


def statements(tokens: Iterable[Token], text: str) -> Iterator[list[Token]]:
    """A statement goes on inside brackets, and on lines that are indented further than its first."""
    statement: list[Token] = []
    margin = depth = 0
    for _, group in groupby(tokens, key=lambda token: token.line):
        line = list(group)
        indent = _indent(line[0], text)
        if statement and (_opens_statement(line) or (depth <= 0 and indent <= margin)):
            yield _with_names(statement)
            statement = []
        if not statement:
            margin, depth = indent, 0
        statement += line
        depth += sum(NESTING.get(token.type, 0) for token in line)
    if statement:
        yield _with_names(statement)


def _indent(first: Token, text: str) -> int:
    start = span_of(first).start
    return len(text[text.rfind("\n", 0, start) + 1 : start].expandtabs())


def _opens_statement(line: list[Token]) -> bool:
    """Whether `line` could continue nothing. This confines an unclosed bracket or a stray indent."""
    if len(line) < 2 or line[0].value not in STATEMENTS:
        return False
    first, second = line[:2]
    is_name = second.type in NAMES or second.value in STATEMENTS
    return is_name or (first in ("clique", "require") and second in ("(", "not"))


def _with_names(statement: list[Token]) -> list[Token]:
    """Keywords become names where they can be nothing else: `hidden` past the first word, `in` as a label."""
    result = statement[:1]
    in_braces = False
    for token in statement[1:]:
        if token.type in ("LBRACE", "RBRACE"):
            in_braces = token.type == "LBRACE"
        is_name = token.type in _KEYWORDS and (in_braces or token.value in STATEMENTS)
        result.append(token.update(type="NAME") if is_name else token)
    return result
