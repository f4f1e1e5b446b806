"""The `warpwise` command."""
