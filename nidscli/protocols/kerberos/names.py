"""The names of Kerberos's errors (RFC 4120, section 7.5.9) and ciphers."""

_ERRORS = {
    "KDC_ERR_": {
        0: """NONE NAME_EXP SERVICE_EXP BAD_PVNO C_OLD_MAST_KVNO S_OLD_MAST_KVNO C_PRINCIPAL_UNKNOWN S_PRINCIPAL_UNKNOWN
            PRINCIPAL_NOT_UNIQUE NULL_KEY CANNOT_POSTDATE NEVER_VALID POLICY BADOPTION ETYPE_NOSUPP SUMTYPE_NOSUPP
            PADATA_TYPE_NOSUPP TRTYPE_NOSUPP CLIENT_REVOKED SERVICE_REVOKED TGT_REVOKED CLIENT_NOTYET SERVICE_NOTYET
            KEY_EXPIRED PREAUTH_FAILED PREAUTH_REQUIRED SERVER_NOMATCH MUST_USE_USER2USER PATH_NOT_ACCEPTED
            SVC_UNAVAILABLE""",
        65: "KEY_TOO_WEAK CERTIFICATE_MISMATCH",
        68: "WRONG_REALM",
        70: """CANT_VERIFY_CERTIFICATE INVALID_CERTIFICATE REVOKED_CERTIFICATE REVOCATION_STATUS_UNKNOWN
            REVOCATION_STATUS_UNAVAILABLE CLIENT_NAME_MISMATCH KDC_NAME_MISMATCH""",
        91: "MORE_PREAUTH_DATA_REQUIRED",
    },
    "KRB_AP_ERR_": {
        31: "BAD_INTEGRITY TKT_EXPIRED TKT_NYV REPEAT NOT_US BADMATCH SKEW BADADDR BADVERSION",
        40: "MSG_TYPE MODIFIED BADORDER",
        44: "BADKEYVER NOKEY MUT_FAIL BADDIRECTION METHOD BADSEQ INAPP_CKSUM",
        67: "NO_TGT",
        69: "USER_TO_USER_REQUIRED",
    },
    "KRB_ERR_": {52: "RESPONSE_TOO_BIG", 60: "GENERIC FIELD_TOOLONG"},
    "KDC_ERROR_": {62: "CLIENT_NOT_TRUSTED KDC_NOT_TRUSTED INVALID_SIG"},
}
ERRORS = {
    number: prefix + name
    for prefix, runs in _ERRORS.items()
    for first, names in runs.items()
    for number, name in enumerate(names.split(), first)
}
# These only tell the client how to ask again.
NO_VERDICT = (
    "KDC_ERR_PREAUTH_REQUIRED",
    "KDC_ERR_MORE_PREAUTH_DATA_REQUIRED",
    "KRB_ERR_RESPONSE_TOO_BIG",
    "KDC_ERR_WRONG_REALM",
)
CIPHERS = {
    1: "des-cbc-crc",
    2: "des-cbc-md4",
    3: "des-cbc-md5",
    5: "des3-cbc-md5",
    7: "des3-cbc-sha1",
    16: "des3-cbc-sha1-kd",
    17: "aes128-cts-hmac-sha1-96",
    18: "aes256-cts-hmac-sha1-96",
    19: "aes128-cts-hmac-sha256-128",
    20: "aes256-cts-hmac-sha384-192",
    23: "rc4-hmac",
    24: "rc4-hmac-exp",
    25: "camellia128-cts-cmac",
    26: "camellia256-cts-cmac",
}
