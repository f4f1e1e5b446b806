"""SIMT execution on NumPy."""
