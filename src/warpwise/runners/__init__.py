"""Runs kernels on devices. `devices.open_device` is the way in; docs/backends.md explains the rest."""
