"""One module for each format that content can take: text, HTML, LaTeX and PDF."""
