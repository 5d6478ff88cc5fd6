"""The networks as their papers published them, and the baselines that the papers compare with. No shipped model
uses these."""
