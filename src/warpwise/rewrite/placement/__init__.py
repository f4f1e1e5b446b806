"""The four placements. Each file has a plan, which says what is legal, and the rewrite that carries it out."""
