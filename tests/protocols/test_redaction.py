import pyarrow as pa
import pytest

from nidscli.protocols.redaction import redacted, redacted_uri, redacted_uris
from tests.flows.event_builders import event, event_tables

SECRET = "Zq7hunter2Xw9Lm4Pk8Rt6Yb3Nc5Vd1Gf"
WITH_SECRETS = [
    "/login?user=ann&password={}&next=/home",
    "/login?PWD={}",
    "/weather?appid={0}&community={0}",
    "/login?u=ann&p={}",
    "/login?user%5Bpassword%5D={}&x=1",
    "/login?pass%77ord={}",
    "/login?newpass={}",
    "/check_user.cgi?loginuse=admin&loginpas={}",
    "/setup?rootpw={0}&mypass={0}&wpakey={0}",
    "/connexion?mot_de_passe={}",
    "/announce?passkey={}&left=0",
    "/soap?q=<user>ann</user><password>{}</password>",
    "/soap?q=%3CPassword%3E{}%3C%2FPassword%3E",
    "/ws?header=Bearer%20{}",
    "ann:{}@a.example:443",
    "/api?apiKey={}&page=2",
    "/api?access_token={}",
    "/cb?code={}&state=1",
    "/s3?X-Amz-Signature={}&X-Amz-Expires=60",
    "/index.php?PHPSESSID={}",
    "/shop;jsessionid={}?item=4",
    "/page#id_token={}",
    "/go?next=https%3A%2F%2Fa.example%2F%3Fsid%3D{}%26page%3D2&x=1",
    "/go?next=%252F%253Ftoken%253D{}%2526a%253D1",
    '/rpc?data={{"user":"ann","password":"{}"}}',
    "/rpc?data=%7B%22password%22%3A%22{}%22%7D",
    "http://ann:{}@a.example/",
    "/go?to=ftp%3A%2F%2Fann%3A{}%40a.example",
    "https://{}@git.example/repo",
    "/bot123456:{}/sendMessage",
    "/api/webhooks/1234/{}",
    "/(S({}))/default.aspx",
    "/reset-password/{}",
    "/api/token/{}/items",
    "(&(uid=ann)(userPassword={})(ou=staff))",
]
WITHOUT = [
    "/search?q=password+reset&keyword=monkey&author=ann&country_code=de&p=2",
    "/item?id=1'%20UNION%20SELECT%20password%20FROM%20users--",
    "/cgi-bin/../../../etc/passwd",
    "/login?password=&user=ann",
    "/password/reset",
    "/announce?info_hash=abc&passive=1&compass=n&bypass=1",
    "http://[::1]/mail/ann@b.example",
    "mailto:ann@a.example",
    "http://a.example:8080/mail/ann@b.example",
    "(&(objectClass=user)(ms-Mcs-AdmPwd=*))",
    "",
]


@pytest.mark.parametrize("form", WITH_SECRETS)
def test_the_secret_is_masked_and_nothing_else(form):
    assert redacted_uri(form.format(SECRET)) == form.format("***")


def test_a_password_may_hold_separators_and_a_token_may_stand_anywhere():
    assert redacted_uri("/login?password=a;b=c/d?e#f%26g&user=ann") == "/login?password=***&user=ann"
    assert redacted_uri("ftp://ann:p/s#s@a.example/x") == "ftp://ann:***@a.example/x"
    assert redacted_uri("ftp://ann:p@ss@a.example/") == "ftp://ann:***@a.example/"
    assert redacted_uri("/x/eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln?a=1") == "/x/***?a=1"
    assert redacted_uri(f"/clone?x=ghp_{SECRET}&a=1") == "/clone?x=***&a=1"


@pytest.mark.parametrize("uri", WITHOUT)
def test_what_an_analyst_needs_stays(uri):
    assert redacted_uri(uri) == uri


def test_a_column_is_masked_as_its_cells_are():
    uris = [form.format(SECRET) for form in WITH_SECRETS] + WITHOUT
    assert redacted_uris(pa.array([*uris, None])).to_pylist() == [*map(redacted_uri, uris), None]


def test_a_host_header_and_a_user_agent_lose_their_secrets():
    row = event("http", 0, host=f"ann:{SECRET}@a.example", user_agent=f"app/1 token={SECRET}")
    (shown,) = redacted("http", event_tables([row])["http"]).to_pylist()
    assert (shown["host"], shown["user_agent"]) == ("ann:***@a.example", "app/1 token=***")


def test_events_lose_their_bodies_and_the_secrets_in_referrers():
    row = event("http", 0, uri=f"/?token={SECRET}", referrer=f"http://a.example/?sid={SECRET}", request_body=SECRET)
    (shown,) = redacted("http", event_tables([row])["http"]).to_pylist()
    assert (shown["uri"], shown["referrer"]) == ("/?token=***", "http://a.example/?sid=***")
    assert SECRET not in str(shown)
