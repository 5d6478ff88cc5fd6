"""Flow tables for what real corpora lack. For training only: it makes no packets, and no figure is measured on it."""
