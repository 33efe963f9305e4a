"""Writing a document to a file, in the format that its suffix names."""

from pathlib import Path

from musvmstat.core.errors import InputError
from musvmstat.core.files import PathLike, write_atomically
from musvmstat.output.content import Document
from musvmstat.output.renderers import html, pdf


def check_destination(path: PathLike) -> str:
    """The path's suffix. Called early, it refuses a path before any long work is done for it."""
    target = Path(path).expanduser()
    suffix = target.suffix.lower()
    if suffix not in (".html", ".htm", ".pdf"):
        raise InputError(f"Cannot write {target}: the name must end in .html or .pdf.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: there is no folder {target.parent}.")
    if suffix == ".pdf":
        pdf.require_typst()
    return suffix


def write_document(document: Document, path: PathLike) -> Path:
    is_pdf = check_destination(path) == ".pdf"
    return write_atomically(path, pdf.render(document) if is_pdf else html.page(document).encode())
