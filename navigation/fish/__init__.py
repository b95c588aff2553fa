"""A fish whose flow the solver resolves: its episodes, its environment and its reduced model."""

from navigation.fish.flying import at_random, swim_resolved
from navigation.fish.reduction import reduce_fish

__all__ = ["at_random", "reduce_fish", "swim_resolved"]
