"""Content as HTML: a fragment for notebooks, or a page that needs no script and no other file."""

import base64
from functools import cache
from itertools import count

import jinja2
from markupsafe import Markup

from musvmstat.core.numerals import with_minus_signs
from musvmstat.output import content
from musvmstat.output.content import Document, Text
from musvmstat.output.renderers import mathml
from musvmstat.output.renderers.images import to_svg

_TAGS = {"strong": "strong", "emphasis": "em", "code": "code"}


def fragment(document: Document) -> str:
    return _render("fragment.html", document)


def page(document: Document) -> str:
    return _render("page.html", document)


def _render(template: str, document: Document) -> str:
    sections = [block for block in document.blocks if isinstance(block, content.Section)]
    return (
        _environment()
        .get_template(template)
        .render(document=document, sections=sections, figure_numbers=count(1))
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("musvmstat.output"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(
        inline=_inline,
        plain=lambda text: _literal(content.plain(text)),
        kind=lambda block: type(block).__name__,
        formula=lambda source: Markup(mathml.render(source, display=True)),
        image=lambda figure: base64.b64encode(to_svg(figure).encode()).decode(),
        next=next,
    )
    return environment


def _literal(text: str) -> str:
    """A Markup object is a str too, and jinja2 would trust it."""
    return str(text)


def _inline(text: Text, numeric: bool = False) -> Markup:
    if isinstance(text, str):
        return Markup.escape(with_minus_signs(_literal(text)) if numeric else _literal(text))
    if isinstance(text, tuple):
        return Markup().join(_inline(part, numeric) for part in text)
    if text.style == "math":
        return Markup(mathml.render(content.plain(text.content)))
    inner = _inline(text.content, numeric or text.style == "number")
    if text.style == "link":
        return Markup('<a href="{}">{}</a>').format(text.target, inner)
    if text.style == "number":
        return inner
    return Markup("<{0}>{1}</{0}>").format(_TAGS[text.style], inner)
