"""Logins typed at a Telnet prompt."""
