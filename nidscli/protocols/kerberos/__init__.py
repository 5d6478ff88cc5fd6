"""Kerberos 5: tickets asked for, issued and presented."""
