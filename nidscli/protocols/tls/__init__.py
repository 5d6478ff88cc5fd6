"""TLS, and its handshake inside QUIC."""
