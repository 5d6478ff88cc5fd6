"""Training a detector for strange networks from a manifest of captures: composed graphs, thresholds, folds."""
