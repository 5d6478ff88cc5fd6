"""The clear start of a remote desktop connection."""
