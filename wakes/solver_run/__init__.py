"""From a run of the solver to a stored flow.

`driver` runs the simulation. `force_history` and `convergence` decide when the flow is steady,
periodic or irregular. `recording` keeps frames of the fields, and `conversion` builds the `Flow`.

Times in this package's constants are for a unit circle, and scale with `Case.time_scale` or
`Case.min_time_scale`.
"""
