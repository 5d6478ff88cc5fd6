"""What the protocols said in each flow, as one-byte features. None of them tells which name, agent or key it was."""
