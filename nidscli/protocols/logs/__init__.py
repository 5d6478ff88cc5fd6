"""The same events from the logs of Zeek and Suricata."""
