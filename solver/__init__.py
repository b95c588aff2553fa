"""Two-dimensional incompressible flow past bodies, on a mesh that adapts to the vorticity.

Every other package may import this one, so it also holds the shared `errors` and `common`.
"""

__version__ = "0.2.0"
