"""From the IR back to source text."""
