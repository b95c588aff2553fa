"""Minimum-time value functions by semi-Lagrangian dynamic programming, and feedback from them.

In the order in which a map is computed and used:

    problem_setup     validates the arguments of `time_map`
    grid              chooses the space-time grid
    value_function    the transformed value stored at the nodes, and its interpolation
    transitions       advection, obstacles and terminal values for one time slice
    sweep             value iteration backward in time
    roadmap*          a graph that replaces the grid near obstacles
    ray_fan, query    the time to go and the optimal heading at any position and time
    controller        the feedback controller, with `lookahead` near obstacles
    time_map          the public `TimeMap`, with `storage` and `evaluation_setup`

Kernels work in projected coordinates, and represent a position or a vector as x + iy.
"""
