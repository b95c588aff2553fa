"""Velocity fields that other solvers computed on any two-dimensional mesh, in VTK or XDMF files.

`reader.read_meshes` is the entry point. The stages are:

1. `series` lists the frames, and `vtk_files` or `xdmf` reads each as a `Snapshot`.
2. `plane_mesh` reduces a snapshot to polygons in a plane, and `velocity` finds its velocity.
3. `grid_selection` and `boundary_layers` choose uniform grids that resolve the mesh.
4. `resampler` interpolates each frame onto those grids, with the matrix from `interpolation`.
5. `walls` derives the bodies from the mesh; `exports` does so for wakenav's own exports.
"""
