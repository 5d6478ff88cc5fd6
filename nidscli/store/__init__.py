"""The store: flows, hosts and events under ids that never change, for the later stages to ask."""
