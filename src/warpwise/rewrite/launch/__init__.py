"""Rewrites that change the launch: which thread does which work, and how much of it.

`items` frees a kernel from its blocks, and gives it blocks of any shape. In those, `staging/` can place tiles as usual.
`coarsen` then gives each real thread several of the block's items, and `choose` picks among the ways to do all this.
"""
