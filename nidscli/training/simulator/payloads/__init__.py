"""What simulated flows carry, as the events that the dissector would give. No bytes are ever made."""
