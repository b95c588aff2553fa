"""Bodies: their shapes and motions, and the immersed boundary that enforces no slip on them."""

from solver.bodies.body import SHAPES, Body, shape
from solver.bodies.fish import Fish
from solver.bodies.motions import motion
from solver.bodies.shapes import Circle, Ellipse, Naca, Outline, Rectangle

__all__ = [
    "SHAPES",
    "Body",
    "Circle",
    "Ellipse",
    "Fish",
    "Naca",
    "Outline",
    "Rectangle",
    "motion",
    "shape",
]
