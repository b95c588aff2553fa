"""Task definitions: the swimmer, its goal, its reward and the distribution of its cases."""
