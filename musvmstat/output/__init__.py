"""Everything users see: summaries, plots and reports, from one content model."""
