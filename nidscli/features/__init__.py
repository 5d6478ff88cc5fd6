"""What a flow and its context look like; one definition for train, scan and attack."""
