"""Packet captures: files -> frames -> IP packets -> flows, and back from flows to their packets."""
