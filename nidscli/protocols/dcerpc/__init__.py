"""DCE-RPC, over TCP and named pipes."""
