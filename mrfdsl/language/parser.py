"""From text to written statements. Each is parsed alone, so that one syntax error hides no other."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files

from lark import Lark, Token, UnexpectedToken
from lark.lark import PostLex
from lark.parsers.lalr_interactive_parser import InteractiveParser

from mrfdsl.language import layout, limits, syntax_errors, written
from mrfdsl.language.builder import Builder
from mrfdsl.language.layout import span_of
from mrfdsl.language.mistakes import Mistake, Mistakes, too_deep
from mrfdsl.language.syntax import Span


class _KeepStrays(PostLex):
    """Lark drops a terminal that no rule uses, unless a post-lexer asks for it."""

    always_accept = ("STRAY",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


@cache
def grammar(strict: bool = False) -> Lark:
    return Lark(
        files("mrfdsl.grammar").joinpath("mrf.lark").read_text(encoding="utf-8"),
        start="statement",
        parser="lalr",
        lexer="basic",
        postlex=_KeepStrays(),
        transformer=Builder(),
        strict=strict,
        cache=False,
    )


def parse(text: str, mistakes: Mistakes) -> Iterator[written.Statement]:
    if len(text) > limits.CHARACTERS:
        raise mistakes.source.error(
            Span(),
            f"The model has {len(text):,} characters, and the limit is {limits.CHARACTERS:,}. "
            "Declare a large set or const with no '=', and give its value from outside.",
        )
    lexer = grammar().parse_interactive(text).lexer_thread  # `Lark.lex` would build and check a new one
    for tokens in layout.statements(lexer.lex(None), text):
        span = Span(span_of(tokens[0]).start, span_of(tokens[-1]).end)
        try:
            statement = _statement(tokens)
        except Mistake as mistake:
            mistakes.record(mistake)
            statement = written.Unreadable(_possible_names(tokens))
        yield replace(statement, span=span)


def _statement(tokens: list[Token]) -> written.Statement:
    parser = grammar().parse_interactive()
    fed = depth = 0
    try:
        for token in tokens:
            depth += layout.NESTING.get(token.type, 0)
            if depth > limits.DEPTH:
                raise Mistake(span_of(token), f"Brackets nest more than {limits.DEPTH} deep, the limit.")
            if token.type == "NAME" and not token.isidentifier():
                raise syntax_errors.not_an_identifier(token)
            parser.feed_token(token)
            fed += 1
        statement = parser.feed_eof(tokens[-1])
    except UnexpectedToken:
        raise syntax_errors.explain(tokens, fed, _accepted(_after(tokens[:fed]))) from None
    if len(tokens) > limits.DEPTH and (node := written.deepest(statement, limits.DEPTH)):
        raise too_deep(node.span)
    return statement


def _after(tokens: list[Token]) -> InteractiveParser:
    """A fresh parser, since the one that failed may have reduced rules and so forgotten some choices."""
    parser = grammar().parse_interactive()
    for token in tokens:
        parser.feed_token(token)
    return parser


def _accepted(parser: InteractiveParser) -> set[str]:
    """The tokens that may come next: punctuation and keywords as spelled, the rest by terminal."""
    spellings = {t.name: t.pattern.value for t in grammar().terminals if t.pattern.type == "str"}
    return {spellings.get(name, name) for name in parser.accepts()}


def _possible_names(tokens: list[Token]) -> tuple[str, ...]:
    if tokens[0].lower() in ("clique", "require"):
        return ()
    return tuple(token.strip("`") for token in tokens if token.type in layout.NAMES)
