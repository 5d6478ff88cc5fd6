"""SMB 1 to 3: shares, files and named pipes."""
