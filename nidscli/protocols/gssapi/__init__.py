"""The logins that SMB, RPC, LDAP and mail carry as tokens of GSS-API or SASL."""
