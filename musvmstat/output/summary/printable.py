"""A document that prints itself."""

from dataclasses import dataclass

from musvmstat.output.content import Document
from musvmstat.output.renderers import latex, text


@dataclass(frozen=True, repr=False)
class Summary:
    """A summary that prints as text, shows as HTML in a notebook, and converts to LaTeX.

    Examples
    --------
    >>> print(fit.summary())
    Maximum-utility SVM, linear
    ...
    """

    document: Document

    def as_text(self) -> str:
        """Give the summary as plain text.

        Returns
        -------
        str
            Lines of at most 88 columns, unless a table needs more.

        Examples
        --------
        >>> max(map(len, fit.summary().as_text().splitlines())) <= 88
        True
        """
        return text.render(self.document)

    def as_html(self) -> str:
        """Give the summary as HTML.

        Returns
        -------
        str
            A fragment with its own scoped style.

        Examples
        --------
        >>> "<table" in fit.summary().as_html()
        True
        """
        from musvmstat.output.renderers import html

        return html.fragment(self.document)

    def as_latex(self) -> str:
        """Give the summary as LaTeX.

        Returns
        -------
        str
            A fragment that needs only the booktabs package.

        Examples
        --------
        >>> "toprule" in fit.summary().as_latex()
        True
        """
        return latex.render(self.document)

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()
