"""Readers, which convert arrays and NetCDF, PIV and CFD files to a `GriddedSource`."""
