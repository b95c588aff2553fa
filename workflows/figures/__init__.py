"""The commands' figures and animations.

Matplotlib is slow to import, so a command imports these modules only when it draws.
"""
