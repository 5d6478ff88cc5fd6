"""What application protocols say, as events. Nothing here reads or writes a file."""
