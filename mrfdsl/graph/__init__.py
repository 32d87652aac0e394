"""From a syntax tree to a factor graph: sets, variables and the scopes of cliques."""
