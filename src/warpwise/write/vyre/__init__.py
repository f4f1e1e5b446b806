"""Writes vyre's JSON kernel descriptors."""

from warpwise.write.vyre.writer import write_vyre

__all__ = ["write_vyre"]
