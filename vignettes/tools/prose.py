"""Markdown as the package's content blocks. Anything outside the subset is an error."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.dollarmath import dollarmath_plugin

from musvmstat.output.content import (
    Block,
    Code,
    Formula,
    Items,
    Note,
    Paragraph,
    Section,
    Span,
    Text,
)

_PARSER = MarkdownIt("commonmark", {"typographer": True}).enable("smartquotes")
_PARSER.use(dollarmath_plugin)


class Heading(NamedTuple):
    text: Text


def read_markdown(source: str) -> Iterator[Block | Heading]:
    for node in SyntaxTreeNode(_PARSER.parse(source)).children:
        match node.type:
            case "heading":
                yield Heading(_text(node))
            case "paragraph":
                yield Paragraph(_text(node))
            case "blockquote":
                yield Note(_text(node))
            case "bullet_list" | "ordered_list":
                yield Items(
                    list(map(_text, node.children)), numbered=node.type == "ordered_list"
                )
            case "math_block":
                yield Formula(node.content.strip())
            case "fence":
                yield Code(node.content.rstrip())
            case other:
                raise ValueError(
                    f"A vignette cannot hold Markdown's {other}: {source[:60]!r}"
                )


def inline(source: str) -> Text:
    return _text(SyntaxTreeNode(_PARSER.parseInline(source))) if source else ""


def outline(parts: Sequence[Block | Heading]) -> list[Block]:
    """Each heading, with what follows it, as a section."""
    top: list[Block] = []
    current = top
    for part in parts:
        if isinstance(part, Heading):
            current = []
            top.append(Section(part.text, current))
        else:
            current.append(part)
    return top


def _text(node: SyntaxTreeNode) -> Text:
    inner = tuple(map(_text, node.children))
    match node.type:
        case "text":
            return Span("number", node.content)  # which gives -3 a true minus sign
        case "softbreak":
            return " "
        case "code_inline":
            return Span("code", node.content)
        case "math_inline":
            return Span("math", node.content)
        case "strong":
            return Span("strong", inner)
        case "em":
            return Span("emphasis", inner)
        case "link":
            return Span("link", inner, str(node.attrs["href"]))
        case "root" | "inline" | "heading" | "paragraph" | "blockquote" | "list_item":
            return inner
    raise ValueError(f"A vignette cannot hold Markdown's {node.type}.")
