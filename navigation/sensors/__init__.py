"""Sensor sets, their noise, and the features that a policy computes from their readings."""
