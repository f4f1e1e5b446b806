"""The kernel descriptor: immutable, typed SSA with structured regions."""
