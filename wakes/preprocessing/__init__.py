"""The stages between a reader's frames and a flow, which are the same for every source.

source
    `GriddedSource`, which every reader returns.
assembly
    `assemble_flow`, which runs the stages below in order and fits the splines.
timeline, layers
    Find absent frames, and orient the grid.
outliers
    Remove fill values and spurious vectors.
completion
    Remove placeholder zeros (`zeros`, `dropouts`), find solid nodes (`obstacles`), fill gaps
    (`gap_filling`, `temporal`, `spatial`), check the sampling (`resolution_checks`), and extend the
    velocity into obstacles (`extension`).
periodicity, axes
    Resample to one period or to uniform axes.
signed_distance
    Compute the distance to the obstacles.

From `outliers` on, a record is a complex array of u + iv with the shape (t, x, y), and with NaN
where there is no valid vector. docs/reference/missing-data.md states the rules.
"""
