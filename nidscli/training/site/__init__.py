"""Fitting a saved model to one network, from its ordinary traffic or a few labels."""
