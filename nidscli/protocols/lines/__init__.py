"""What the protocols of text lines share."""
