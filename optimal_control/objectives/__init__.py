"""The objectives. Each combines reachability, search and collocation to solve its problems."""
