"""What the protocols in a capture say: packets to connections, streams, messages and events."""
