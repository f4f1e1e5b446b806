"""Reads vyre's JSON kernel descriptors."""

from warpwise.read.vyre.reader import MalformedDescriptor, read_vyre

__all__ = ["MalformedDescriptor", "read_vyre"]
