"""LDAP, over TCP and UDP."""
