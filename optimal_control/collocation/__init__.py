"""Direct collocation: local optimisation from a seed, verified by simulation.

`refinement` is the entry point. These modules import CasADi, which is slow, so the rest of the
package defers importing them until a route is planned.
"""
