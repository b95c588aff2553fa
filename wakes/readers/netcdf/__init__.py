"""Currents from NetCDF files and xarray datasets. `reader.read_datasets` is the entry point.

The stages are:

1. `datasets` opens the files, and `decoding` applies the CF conventions to their values.
2. `variables` selects u and v. `records` finds their `times`, which `frame_sequence` orders.
3. `coordinates` and `staggering` determine the horizontal grid, and `subsetting` crops it.
4. `vertical_levels` selects the levels to read, and `profiles` reduces them to one layer.
5. `current` reads each frame through `component_reader`, with `quality_flags` and `masks`.
6. `regridding` interpolates a curvilinear grid onto a uniform one.
"""
