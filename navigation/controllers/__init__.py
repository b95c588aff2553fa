"""Controllers that need no training, and the interface through which evaluation runs any."""
