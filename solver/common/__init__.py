"""Infrastructure for all packages: storage, provenance, settings, units and compilation."""
