"""Velocity fields from particle image velocimetry (PIV) and other text tables of vectors.

`reader.read_piv` is the entry point. `vector_file` parses one file, with `headings`, `layout` and
`flags`. `gridding` then puts the vectors of all files on one grid, and `units` scales them.
"""
