"""From flagged flows to incidents that an analyst can act on."""
