"""What a flow and its surroundings look like; one definition for train, scan and attack."""
