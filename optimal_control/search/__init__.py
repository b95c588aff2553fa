"""Global search: approximate routes, called seeds, in the basins of the best local minima."""
