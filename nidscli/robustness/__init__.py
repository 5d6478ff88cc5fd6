"""Perturbations and protocol constraints, shared by training and `nids attack`."""
