"""The catalog's MARKS: the kinds of flow that are counted around each flow."""

import numpy as np

from nidscli.features.booleans import is_set
from nidscli.features.catalog import PROTOCOL_FEATURES

COLUMN_OF = {feature.name: column for column, feature in enumerate(PROTOCOL_FEATURES)}


def flow_marks(booleans: np.ndarray, protocol: np.ndarray) -> dict[str, np.ndarray]:
    """A byte of 0 or 1 for each flow. A mark that no flow has is absent."""
    is_read, codes = protocol.any(axis=1), protocol.T

    def has(*names: str) -> np.ndarray:
        return np.logical_or.reduce(codes[[COLUMN_OF[name] for name in names]])

    tcp, web = is_set(booleans, "tcp") == 1, has("says_http", "says_tls")
    public = is_set(booleans, "server_private") | is_set(booleans, "to_group") == 0
    bare = is_read & public & tcp & ~has("has_name", "says_dns")
    page = has("http_browser_headers") & has("http_referred")
    holds = {
        "looked_up": has("looked_up"),
        "lookup": has("says_dns"),
        "popular": has("name_popular"),
        "unlisted": has("name_unlisted"),
        "address_check": has("name_address_check"),
        "bare": bare,
        "bare_web": bare & web,
        "failed_random": has("dns_random") & has("dns_no_such_name"),
        "page": page,
        "posts": has("http_post"),
        "bare_posts": has("http_post") & public & ~page & ~has("name_known"),
        "web_error": has("http_errors"),
        "download": has("http_gets_program", "http_mislabelled") & ~has("name_popular"),
        "injection": has("injections"),
        "script_upload": has("http_uploads_script"),
        "untrusted": has("certificate_self_signed") & public,
        "self_signed": has("certificate_self_signed"),
        "homemade": has("certificate_homemade"),
        "shell": has("client_opens_as_shell", "server_opens_as_shell", "opens_with_command", "opens_with_program"),
        "encoded_post": has("http_encoded_post"),
        "anonymous": has("login_anonymous"),
        "opaque": has("says_unknown") & public & tcp,
        "execution": has("rpc_service", "rpc_task", "rpc_wmi", "rpc_dispatch", "http_winrm"),
        "admin_write": has("smb_admin_write"),
        "enumeration": has("rpc_enumeration", "rpc_replication"),
        "domain_routine": has("rpc_routine", "smb_policy_share"),
        "refused_login": has("login_refused") & ~has("login_succeeded"),
        "login": has("login_succeeded"),
    }
    return {name: mask.view(np.uint8) for name, mask in holds.items() if mask.any()}
