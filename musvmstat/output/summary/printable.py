"""A document that prints itself."""

from dataclasses import dataclass

from musvmstat.output.content import Document
from musvmstat.output.renderers import latex, text


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints as text, shows as HTML in a notebook, and converts to LaTeX."""

    document: Document

    def as_text(self) -> str:
        """Plain text, at most 88 columns wide unless a table needs more."""
        return text.render(self.document)

    def as_html(self) -> str:
        """An HTML fragment with its own scoped style."""
        from musvmstat.output.renderers import html

        return html.fragment(self.document)

    def as_latex(self) -> str:
        """A LaTeX fragment that needs only the booktabs package."""
        return latex.render(self.document)

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()
