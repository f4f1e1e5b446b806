"""Staging in shared tiles. docs/rewrites.md explains the method.

`scopes` finds where a tile could live, `lift` brings that place out from under divergent guards, `tiles` gives each
access its tile, `witness` and `transfer` write the code that fills and flushes one, and `emit` puts it all together.
"""
