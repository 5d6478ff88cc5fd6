"""What findings are made from when the input is too large for memory: its suspects, and a sample of their company."""
