"""The block-structured adaptive mesh, its elliptic solvers, and the parallel backends."""
