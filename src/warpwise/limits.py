"""How large an input may be. docs/limits.md lists these, and a test holds the two together."""

MOST_TRIPS = 1 << 20  # of one loop, each time that it is entered
