"""From a factor graph to an exponential family."""
