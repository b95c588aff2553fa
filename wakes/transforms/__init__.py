"""Functions that derive one flow from another."""
