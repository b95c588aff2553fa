"""Flows that are defined by formulas: the built-in ones, and those that users register."""
