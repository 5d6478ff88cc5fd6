"""zip and tar archives, read as folders."""
