"""One training loop, with its losses, splits, augmentation, metrics and export."""
