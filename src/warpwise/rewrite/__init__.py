"""One file per rewrite."""
