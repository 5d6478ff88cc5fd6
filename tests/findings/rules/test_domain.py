import pytest

from tests.findings.builders import flow
from tests.findings.rules.stated import CLIENT, SERVER, event, statements, titles

DAY = 86_400
ADMIN = r"\\SRV\ADMIN$"
EXECUTION = f"Remote execution on {SERVER} from {CLIENT}"
FLEET = [f"10.0.1.{number}" for number in range(1, 13)]


def call(interface, operation, detail=None, **columns):
    return event(service="dce_rpc", interface=interface, operation=operation, detail=detail, **columns)


def search(condition, **columns):
    return event(service="ldap", interface="ldap", operation="search", detail=condition, **columns)


def written(share, path, action="FILE_WRITE", status="SUCCESS"):
    return event(share=share, path=path, action=action, status=status, flow=0)


def tickets(*targets, cipher="rc4-hmac", every=1):
    columns = {"service": "kerberos", "request_type": "TGS", "success": True, "cipher": cipher}
    return [event(number * every, **columns) | {"target": name} for number, name in enumerate(targets)]


@pytest.mark.parametrize(
    "events",
    [
        {"rpc": [call("svcctl", "CreateServiceWOW64W", "x")]},
        {"rpc": [call("svcctl", "ChangeServiceConfigA")]},
        {"rpc": [call("ITaskSchedulerService", "SchRpcRegisterTask")]},
        {"rpc": [call("IWbemServices", "ExecMethod", "win32_process.create")]},
        {"rpc": [call("IWbemServices", "ExecMethod")]},
        {"rpc": [call("IDispatch", "Invoke")]},
        {"smb": [written(ADMIN, "a.exe")]},
        {
            "smb": [written(ADMIN, "a.tmp", "FILE_OPEN")],
            "file": [event(service="smb", name="a.tmp", kind="pe", upload=True, flow=0)],
        },
    ],
    ids=range(8),
)
def test_remote_execution(events):
    assert titles(**events) == [EXECUTION]


@pytest.mark.parametrize(
    "events",
    [
        {"rpc": [call("svcctl", name) for name in ("OpenServiceW", "StartServiceW", "ChangeServiceConfig2W")]},
        {"rpc": [call("IWbemServices", "ExecMethod", "StdRegProv.GetStringValue")]},
        {"rpc": [call("IWbemServices", "ExecQuery")] * 10 + [call("IWbemServices", "ExecMethod")]},
        {"rpc": [call("IDispatch", "Invoke")] * 200},
        {"smb": [written(r"\\SRV\Software", "a.exe"), written(ADMIN, "a.log"), written(ADMIN, "a.exe", "FILE_READ")]},
        {"smb": [written(ADMIN, "a.exe", status="ACCESS_DENIED")]},
    ],
    ids=["a restart", "the registry read", "an inventory", "an application", "other files", "a refused write"],
)
def test_administration_that_runs_nothing_new(events):
    assert titles(**events) == []


def test_a_fleet_is_routine_only_day_after_day_or_under_a_machine_s_account():
    def deployed(days, **columns):
        return [
            call("svcctl", "CreateServiceW", "Agent", at=day * DAY, target=host, **columns)
            for day in days
            for host in FLEET
        ]

    assert titles(rpc=deployed([0])) == [f"Remote execution on 12 hosts from {CLIENT}"]
    assert titles(rpc=deployed(range(3))) == []
    assert titles(rpc=deployed([0], flow=0), login=[event(service="kerberos", user="DEPLOY$", flow=0)]) == []
    assert titles(rpc=[*deployed(range(3)), call("svcctl", "CreateServiceW", "xKqW", at=3 * DAY)]) == [EXECUTION]


def test_an_act_takes_the_flows_that_served_it_and_no_others():
    flows = [flow(CLIENT, SERVER, port, at) for at, port in enumerate((135, 49000, 49001, 445))] + [
        flow(CLIENT, SERVER, 135, 900)
    ]
    calls = [
        call("epmapper", "ept_map", "svcctl", flow=0),
        call("svcctl", "CreateServiceW", flow=1, at=1),
        call("netlogon", "NetrLogonGetDomainInfo", flow=2, at=2),
        call("epmapper", "ept_map", flow=4, at=900),
    ]
    [statement] = statements(flows, rpc=calls, smb=[event(3, share=r"\\SRV\sysvol", action="TREE_CONNECT", flow=3)])
    assert statement.flows.tolist() == [0, 1]


def test_replication_is_for_controllers_and_synchronisation_services():
    def replicating(*times, **columns):
        return [call("drsuapi", "DRSGetNCChanges", at=at, **columns) for at in times]

    [statement] = statements(rpc=replicating(*range(300)))
    assert (statement.sources, statement.techniques) == ((CLIENT,), ("T1003.006",))
    assert titles([flow("10.0.0.77", CLIENT, 88)], rpc=replicating(0)) == []
    assert titles([flow(CLIENT, SERVER, 135)], rpc=replicating(0) + replicating(9, source=SERVER, target=CLIENT)) == []
    assert titles(rpc=replicating(*range(0, 1200, 120))) == []
    for service, count in (("kerberos", 0), ("ntlm", 1)):
        assert len(titles(rpc=replicating(0, flow=0), login=[event(service=service, user="DC2$", flow=0)])) == count


@pytest.mark.parametrize(
    ("got", "harvest"),
    [
        (tickets("MSSQLSvc/db:1433", "HTTP/web", "backup/srv"), True),
        (tickets(*(f"CORP\\svc{number}" for number in range(10)), cipher="aes256-cts-hmac-sha1-96"), True),
        (tickets("MSSQLSvc/db:1433", "HTTP/web", "backup/srv", every=3600), False),
        (tickets("MSSQLSvc/db:1433", "HTTP/web", "backup/srv", cipher="aes256-cts-hmac-sha1-96"), False),
        (tickets("cifs/dc", "ldap/dc", "host/ws", "krbtgt/CORP", "WS01$"), False),
        (tickets(*(f"MSSQLSvc/db{number}" for number in range(50))), False),
    ],
    ids=["weak", "many", "over hours", "a few", "an old domain's logon", "a database monitor"],
)
def test_service_tickets(got, harvest):
    assert [statement.techniques for statement in statements(login=got)] == [("T1558.003",)] * harvest


def test_after_a_search_for_service_accounts_one_ticket_is_a_harvest():
    found = statements(rpc=[search("(&(samAccountType=805306368)(servicePrincipalName=*))")], login=tickets("HTTP/web"))
    assert [statement.techniques for statement in found] == [("T1558.003",), ("T1087.002",)]


@pytest.mark.parametrize(
    ("calls", "sweep"),
    [
        ([search("(&(objectClass=user)(userAccountControl:1.2.840.113556.1.4.803:=4194304))")], True),
        ([call("samr", "SamrEnumerateUsersInDomain")] + [call("samr", "SamrOpenUser")] * 5, True),
        ([call("srvsvc", "NetrSessionEnum", target=host) for host in FLEET], True),
        (
            [call("srvsvc", "NetrSessionEnum", target=host, at=hour * 3600) for hour in range(3) for host in FLEET],
            False,
        ),
        ([call("samr", "SamrOpenUser")] * 50, False),
        ([search("(objectClass=user)"), search("(&(objectClass=user)(!(servicePrincipalName=*)))")], False),
    ],
    ids=["no preauthentication", "every account", "who is logged on", "each hour", "look-ups", "an address book"],
)
def test_sweeps(calls, sweep):
    assert len(titles(rpc=calls)) == sweep
