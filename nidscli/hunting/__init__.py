"""Looking through traffic by hand: ranked conversations, and who is on the network."""
