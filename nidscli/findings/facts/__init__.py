"""What the protocols said in an incident's flows, put into words. collect.py lists the topics."""
