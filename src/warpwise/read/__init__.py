"""One reader per input language."""
