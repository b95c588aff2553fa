"""Reachable sets as polygons, which give lower bounds, search corridors and infeasibility proofs.

Every set is an outer approximation, so it contains each position that a real swimmer can reach.
"""
