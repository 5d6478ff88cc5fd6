"""The logins that SMB, RPC, LDAP and mail carry as tokens of GSS-API or SASL.

parser.py is the one parser of SMB, RPC, Kerberos and LDAP.
"""
