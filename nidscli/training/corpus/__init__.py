"""Training a detector for strange networks from a manifest of captures: augmented samples, thresholds, folds."""
