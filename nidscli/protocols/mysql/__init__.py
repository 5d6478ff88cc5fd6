"""MySQL's logins."""
