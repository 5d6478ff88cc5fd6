"""The flow table, and the readers that fill it."""
