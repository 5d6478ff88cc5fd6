"""A case folder: the flows and events of all that was added to it, as Parquet, and how more is merged in."""
