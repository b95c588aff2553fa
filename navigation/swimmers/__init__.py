"""Swimmer models: their controls, their equations of motion, and the integrator."""
