"""Messages for text that the grammar refuses, built from the tokens that it would have accepted."""

import unicodedata

from lark import Token

from mrfdsl.errors import suggestion
from mrfdsl.language.layout import CLOSER, NAMES, RESERVED, STATEMENTS, span_of
from mrfdsl.language.mistakes import Mistake, alternatives
from mrfdsl.language.syntax import Span

_OPERATORS = {"+", "-", "*", "/", "//", "%", "^", "==", "!=", "<", "<=", ">", ">=", "and", "or", "not", "in"}
_LABEL_STARTS = {*NAMES, "NUMBER", "TEXT", "+", "-"}
_TERM_STARTS = _LABEL_STARTS | {"(", "[", "{", "not"}
_PHRASES = {"NAME": "a name", "NUMBER": "a number", "$END": "the end of the statement"}
_ORDER = ("(", "[", ",", ")", "]", "}", "=", "..", "in", "for", "if", "else", "with", ":", "$END")

_REPLACEMENTS = {
    **dict.fromkeys("“”„‘’«»", 'Use straight quotes, as in "high".'),
    **dict.fromkeys("−–—‐‑", "Write a minus as '-'."),
    **dict.fromkeys("×·∗", "Write a product with '*'."),
    **dict.fromkeys("²³", "Write a power with '^'."),
    "≤": "Write '<='.",
    "≥": "Write '>='.",
    "≠": "Write '!='.",
    "∈": "Write 'in'.",
    "&": "Write 'and'.",
    "|": "Write 'or'.",
    "!": "Write 'not', or '!=' to compare.",
    ";": "Write one statement a line, with nothing to end it.",
    "\\": "To continue a statement, indent the next line further.",
    ".": "A range is written 1..5. A name that holds a dot goes in backticks, and a label in quotes.",
}


def explain(tokens: list[Token], position: int, accepted: set[str]) -> Mistake:
    """Why the statement cannot go on at `position`, which may be its end."""
    before = tokens[:position]
    opened = _opened(before)
    if position == len(tokens):
        if opened and (closer := CLOSER[opened[-1]]) in accepted:
            return Mistake(span_of(opened[-1]), f"This '{opened[-1]}' is never closed. Add a '{closer}'.")
        end = span_of(tokens[-1]).end
        return Mistake(Span(end, end), f"The statement ends too soon. {_expected(before, accepted)}")
    token = tokens[position]
    if token.type == "STRAY":
        return _stray(token.value, span_of(token).start)
    if not before:
        return _not_a_statement(token)
    hint = _hint(token, before[-1], accepted, in_braces="{" in opened)
    return Mistake(span_of(token), f"Unexpected {_quoted(token)}. {_expected(before, accepted)}{hint}")


def not_an_identifier(name: Token) -> Mistake:
    offset = next(i for i, c in enumerate(name) if not ("_" + c if i else c).isidentifier())
    return _stray(name[offset], span_of(name).start + offset)


def _stray(character: str, offset: int) -> Mistake:
    span = Span(offset, offset + 1)
    if character in "\"'`":
        return Mistake(span, f"This {character} is not closed on its line, or holds nothing.")
    shown = f"'{character}'"
    if not (character.isascii() and character.isprintable()):
        shown = f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
    advice = _REPLACEMENTS.get(character, "A name in backticks, or a label in quotes, may hold anything.")
    return Mistake(span, f"The character {shown} has no meaning here. {advice}")


def _not_a_statement(token: Token) -> Mistake:
    if token.lower() in STATEMENTS:
        hint = f" Keywords are in lower case: write '{token.lower()}'."
    elif token.type == "NAME":
        hint = suggestion(token, STATEMENTS)
    else:
        hint = " To continue the statement above, indent this line further."
    message = f"A statement starts with {alternatives(STATEMENTS)}, not {_quoted(token)}.{hint}"
    return Mistake(span_of(token), message)


def _expected(before: list[Token], accepted: set[str]) -> str:
    phrases = []
    rest = accepted - {"BACKTICKED"}
    if {"NUMBER", "["} <= accepted:
        phrases.append("a set" if _wants_set(before) else "an expression")
        rest -= _TERM_STARTS
    elif "TEXT" in accepted:
        phrases.append("a label")
        rest -= _LABEL_STARTS
    elif "*" in accepted:
        phrases.append("an operator")
        rest -= _OPERATORS | {"(", "[", ".."}
    ordered = sorted(rest, key=lambda token: (_ORDER.index(token) if token in _ORDER else -1, token))
    return f"Expected {alternatives(phrases + [_PHRASES.get(token, repr(token)) for token in ordered])}."


def _wants_set(before: list[Token]) -> bool:
    first, last = before[0], before[-1]
    is_domain = last == ":" and first in ("var", "hidden", "input")
    return last == "in" or is_domain or (last == "=" and first == "set")


def _hint(token: Token, previous: Token, accepted: set[str], in_braces: bool) -> str:
    if in_braces and token not in (")", "]"):
        return ' Separate labels with commas, and quote one that is not a single word: "very high".'
    if token == "*" and previous == "*":
        return " A power is written with '^'."
    if token == "=" and previous in ("<", ">", "=="):
        return " The comparisons are ==, !=, <, <=, > and >=."
    if token == "=" and ":" in accepted and "==" not in accepted:
        return " Write ':' here."
    if token == "=" and "==" in accepted:
        return " To compare, write '=='."
    if token in ("/", "//", "%") and "NAME" in accepted:
        return " A comment starts with '#'."
    if token in RESERVED and "NAME" in accepted and "NUMBER" not in accepted:
        return f" '{token}' is a keyword: as a name, write it in backticks."
    if token.type == "NAME":
        if token.lower() in accepted:
            return f" Keywords are in lower case: write '{token.lower()}'."
        if previous.type == "NUMBER" and previous.end_pos == token.start_pos:
            return " A product needs its '*'."
        return suggestion(token, (word for word in RESERVED if word in accepted))
    return ""


def _opened(tokens: list[Token]) -> list[Token]:
    """The brackets that are still open, outermost first."""
    stack = []
    for token in tokens:
        if token in CLOSER:
            stack.append(token)
        elif token in CLOSER.values():
            stack.pop()
    return stack


def _quoted(token: Token) -> str:
    text = token if len(token) <= 40 else token[:40] + "…"
    return str(text) if token.type in ("TEXT", "BACKTICKED") else f"'{text}'"
