"""NetFlow v5, v9, IPFIX and nfcapd files."""
