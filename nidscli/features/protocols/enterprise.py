"""Features of shares, remote calls, logins and uploads."""

import numpy as np

from nidscli.features.protocols.http import HOST_DESCRIPTION, PROGRAMS
from nidscli.features.protocols.transactions import Codes, Transactions

ADMIN_SHARE = r"(?i)(^|\\)(admin|[a-z])\$$"
_POLICY_SHARE, _PIPE_SHARE = r"(?i)(^|\\)(sysvol|netlogon)$", r"(?i)(^|\\)ipc\$$"
_PROGRAM_FILE = r"(?i)\.(exe|dll|scr|ps1|bat|cmd|vbs|hta|xll|sys|msi)$"
# By the name of the interface, and of the operation.
REMOTE_CALLS = {
    "rpc_service": ("svcctl", "CreateService|ChangeServiceConfig|StartService"),
    "rpc_task": ("atsvc|ITaskScheduler", "JobAdd|RegisterTask|Run"),
    "rpc_wmi": ("IWbemServices", "ExecMethod|PutInstance|PutClass"),
    "rpc_dcom": ("IRemoteSCMActivator|ISystemActivator|IRemoteActivation|IActivation", "."),
    "rpc_dispatch": ("IDispatch", "Invoke"),
    "rpc_registry": ("winreg", "."),
    "rpc_replication": ("drsuapi", "GetNCChanges"),
    "rpc_enumeration": ("samr|wkssvc|srvsvc", "EnumerateUsers|EnumerateGroups|QueryDisplay|SessionEnum|UserEnum"),
    "rpc_routine": ("netlogon|drsuapi", "Netr|Dsr|CrackNames"),
}
# A search for every account, computer or service, where a logon asks for one.
_SWEEPING_FILTER = (
    r"(?i)servicePrincipalName=\*|samAccountType=8053063|^\(object(Class|Category)=(user|person|computer)\)$"
)


def smb_codes(smb: Transactions) -> Codes:
    share, writes = smb.text("share"), smb.text("action").matches("(?i)write")
    admin, policy, pipes = (share.matches(pattern) for pattern in (ADMIN_SHARE, _POLICY_SHARE, _PIPE_SHARE))
    writes &= ~pipes
    return {
        "smb_admin_share": smb.any(admin),
        "smb_policy_share": smb.any(policy),
        "smb_other_share": smb.any(share.present & ~admin & ~policy & ~pipes),
        "smb_writes": smb.any(writes),
        "smb_writes_program": smb.any(writes & smb.text("path").matches(_PROGRAM_FILE)),
        "smb_admin_write": smb.any(writes & admin),
        "smb_admin_program": smb.any(admin & smb.text("path").matches(_PROGRAM_FILE)),
        "smb_errors": smb.most(smb.text("status").present & ~smb.text("status").matches("(?i)success")),
    }


def rpc_codes(rpc: Transactions) -> Codes:
    interface, operation = rpc.text("interface"), rpc.text("operation")
    calls = {
        name: interface.matches(f"(?i){interfaces}") & operation.matches(f"(?i){operations}")
        for name, (interfaces, operations) in REMOTE_CALLS.items()
    }
    calls["rpc_enumeration"] |= rpc.text("detail").matches(_SWEEPING_FILTER)
    return {name: rpc.any(rows) for name, rows in calls.items()}


def login_codes(logins: Transactions) -> Codes:
    success, user = logins.number("success"), logins.text("user")
    ntlm = logins.text("service").matches("ntlm")
    return {
        "login_refused": logins.any(success == 0),
        "login_refusals": logins.count(success == 0),
        "login_succeeded": logins.any(success == 1),
        "login_users": logins.distinct_near(logins.client, user.key, "1h", user.present),
        "login_anonymous": logins.any(ntlm & ~user.present),
        "login_ntlm": logins.any(ntlm),
        "login_cleartext": logins.any(logins.number("cleartext") == 1),
    }


def file_codes(files: Transactions) -> Codes:
    service, upload = files.text("service"), files.number("upload") == 1
    program: np.ndarray = files.text("kind").matches(PROGRAMS)
    return {
        "uploads_by_mail": files.any(service.matches("smtp")),
        "uploads_by_ftp": files.any(upload & service.matches("ftp")),
        "uploads_describe_host": files.any(upload & files.text("name").matches(HOST_DESCRIPTION)),
        "smb_writes_program": files.any(upload & program & service.matches("smb")),
    }
