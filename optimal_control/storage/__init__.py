"""Plan directories: their provenance, their files, and resumable writing."""
