"""The public functions. Only they see keywords, which they turn into a `Spec`."""
