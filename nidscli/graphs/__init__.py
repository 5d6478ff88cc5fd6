"""Windows of flows, as graphs of hosts or of flows."""
