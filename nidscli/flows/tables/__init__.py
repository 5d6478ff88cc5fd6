"""Logs, research datasets and other tables of flows: layouts described as data, over one reader."""
