"""Features of HTTP requests and replies."""

import numpy as np

from nidscli.features.protocols.injection import injections
from nidscli.features.protocols.transactions import Codes, Transactions
from nidscli.features.sliding import log_code
from nidscli.tasks.keyed import mix

PROGRAMS = r"^(pe|elf|macho|java|dex|lnk|script)$"
_ARCHIVES = r"^(zip|archive|ole|rtf|flash)$"
_PICTURES, _MARKUP, _BINARY = r"^(image|media|font)$", r"^(html|xml|json)$", r"^binary$"
_SERVER_SCRIPT = r"(php\d?|aspx?|ashx|jspx?|cgi|pl|do|action)"
_ASSETS = r"(?i)\.(js|css|png|jpe?g|gif|svg|ico|webp|woff2?|ttf|eot|mp[34]|m3u8|ts)$"
_PROGRAM_FILES = r"(?i)\.(exe|dll|scr|bin|ps1|bat|sh|hta|vbs|jar|class|msi|zip|rar|dat|arm\d?|mips|x86)$"
_DATA_FILES = r"(?i)\.(crl|crt|cer|p7c|cab|xml|json|deb|rpm|gz|xz|bz2|txt)$"
_PROBED = (
    r"(?i)/\.(git|env|svn|ht\w+|aws|ssh)|\.(bak|old|sql|swp|ini|conf)$|phpmyadmin|phpinfo|wp-(login|config)|xmlrpc"
    r"|/manager/html|/actuator|/console\b|web-inf"
)
_USUAL_METHODS = r"^(GET|POST|HEAD|CONNECT|OPTIONS|)$"
_SCRIPTING = r"(?i)^(curl|wget|python|go-http|java/|libwww|ruby|certutil|autoit|nsis)|powershell|winhttp\.|indy library"
HOST_DESCRIPTION = r"(?i)desktop-[a-z0-9]{7}|[a-z0-9]-pc(\b|_)|windows[ _+](xp|7|8|10|11)[ _+](pro|home|ent|ult)"
_ENCODED = r"[A-Za-z0-9+/_-]{64}|(%[0189A-Fa-f][0-9A-Fa-f].{0,6}){12}"  # base64 or hex; or binary, escaped
_FORM_STATE = r"(?i)viewstate|samlre|token|captcha|data:image|^\s*(<|--)"  # encoded for a usual reason
_ESCAPED_PARENT = r"(?i)(%(25)?2e){2}|/\.\.;/"  # no client has a reason to write ".." so
_INSTALLERS = r"(?i)\.(exe|msi|dll|jar|class|sh|ps1|apk|psf|so)$"
_SHORTEST_BROWSER_AGENT, _FEW_HEADERS = 64, 4


def http_codes(http: Transactions) -> Codes:
    return _header_codes(http) | _uri_codes(http) | _body_codes(http) | _reply_codes(http) | _injection_codes(http)


def _header_codes(http: Transactions) -> Codes:
    method, agent, headers = http.text("method"), http.text("user_agent"), http.text("client_header_names")
    connect = method.matches("^CONNECT$")
    asks = method.present & ~connect
    claims_browser = asks & agent.matches("^(Mozilla|Opera)/")
    listed = asks & headers.known

    def sends(pattern: str) -> np.ndarray:
        return headers.matches(f"(^|,)({pattern})(,|$)")

    like_a_browser = sends("accept") & sends("accept-language") & sends("accept-encoding")
    referred = http.any(http.text("referrer").present)
    return {
        "http_requests": http.count(method.present),
        "http_post": http.any(method.matches("^(POST|PUT)$")),
        "http_other_method": http.any(~method.matches(_USUAL_METHODS)),
        "http_connect": http.any(connect),
        "http_old_version": http.most(asks & http.text("version").matches(r"1\.0")),
        "http_no_host": http.most(asks & ~http.text("host").present),
        "http_numeric_host": http.most(http.text("host").matches(r"^([\d.]+|\[.*\])(:\d+)?$")),
        "http_no_agent": http.most(asks & ~agent.present),
        "http_script_agent": http.most(agent.matches(_SCRIPTING)),
        "http_claims_browser": http.most(claims_browser),
        "http_short_browser_agent": http.most(claims_browser & (agent["length"] < _SHORTEST_BROWSER_AGENT)),
        "http_browser_headers": http.most(claims_browser & like_a_browser),
        "http_false_browser": http.most(claims_browser & listed & ~like_a_browser),
        "http_few_headers": http.most(listed & (headers["commas"] < _FEW_HEADERS)),
        "http_no_accept": http.most(listed & ~sends("accept")),
        "http_no_cache": http.most(sends("cache-control|pragma")),
        "http_custom_header": http.most(sends("x-[^,]*|soapaction|if-[^,]*|range")),
        "http_referred": referred,
        "http_unreferred": http.any(asks) & ~referred,
        "http_cookie": http.most(sends("cookie")),
        "http_authorization": http.most(sends("authorization")),
        "http_agent_servers": http.distinct_near(mix(http.client, agent.key), http.server, "1h"),
    }


def _uri_codes(http: Transactions) -> Codes:
    uri = http.text("uri").rewritten(r"^\w+://[^/]*|^[^/]*$")  # less what a proxy is told
    path, posts = uri.rewritten(r"[?;].*"), http.text("method").matches("^POST$")
    gets_program = http.text("response_kind").matches("^(pe|elf|macho)$")
    return {
        "http_posts_to_asset": http.any(posts & path.matches(_ASSETS)),
        "http_hidden_program": http.any(gets_program & ~path.matches(_INSTALLERS)),
        "http_describes_host": http.any(
            uri.unquoted().matches(HOST_DESCRIPTION) | http.text("request_body").unquoted().matches(HOST_DESCRIPTION)
        ),
        "http_distinct_uris": http.distinct_near(mix(http.client, http.server), http.text("uri").key, "1h"),
        "http_root": http.most(uri["length"] == 1),
        "http_script_path": http.any(path.matches(rf"(?i)\.{_SERVER_SCRIPT}(/|$)")),
        "http_asset_path": http.most(path.matches(_ASSETS)),
        "http_program_path": http.any(path.matches(_PROGRAM_FILES)),
        "http_data_path": http.most(path.matches(_DATA_FILES)),
        "http_uri_length": http.typical(uri["length"]),
        "http_path_depth": http.typical(path["slashes"]),
        "http_parameters": http.typical(uri["assignments"]),
        "http_longest_word": http.typical(uri["longest_word"]),
        "http_path_surprise": http.mean(path["cost"]),
        "http_uri_switches": http.typical(uri["switches"]),
        "http_probes": http.any(path.matches(_PROBED)),
        "http_winrm": http.any(path.matches("(?i)^/wsman$")),
    }


def _body_codes(http: Transactions) -> Codes:
    body, kind, claimed = http.text("request_body"), http.text("request_kind"), http.text("request_content_type")
    return {
        "http_request_size": http.typical(http.number("request_body_len")),
        "http_binary_post": http.any(kind.matches(_BINARY)),
        "http_structured_post": http.any(kind.matches(_MARKUP) | claimed.matches("json|xml|ocsp|ipp|protobuf")),
        "http_encoded_post": http.any(body.matches(_ENCODED) & ~body.matches(_FORM_STATE)),
        "http_multipart_post": http.any(claimed.matches("(?i)^multipart/form")),
        "http_login_post": http.any(body.matches(r"(?i)(pass(word|wd)?|pwd)\"?\s*[=:]")),
        "http_uploads_script": http.any(body.matches(rf'(?i)filename="[^"]*\.({_SERVER_SCRIPT}|war)\b')),
    }


def _reply_codes(http: Transactions) -> Codes:
    status, kind, headers = http.number("status_code"), http.text("response_kind"), http.text("server_header_names")
    denied, program, binary = (status == 401) | (status == 403), kind.matches(PROGRAMS), kind.matches(_BINARY)
    claims_harmless = http.text("response_content_type").matches("(?i)^(text|image)/|javascript")
    return {
        "http_succeeded": http.most(status // 100 == 2),
        "http_redirected": http.most(status // 100 == 3),
        "http_denied": http.most(denied),
        "http_not_found": http.most((status // 100 == 4) & ~denied),
        "http_server_error": http.any(status >= 500),
        "http_errors": http.count(status >= 400),
        "http_unanswered": http.most(status < 0),
        "http_reply_size": http.mean(log_code(http.number("response_body_len"))),
        "http_gets_program": http.any(program),
        "http_gets_archive": http.any(kind.matches(_ARCHIVES)),
        "http_gets_picture": http.most(kind.matches(_PICTURES)),
        "http_gets_markup": http.most(kind.matches(_MARKUP)),
        "http_gets_binary": http.any(binary),
        "http_mislabelled": http.any(claims_harmless & (program | binary) & ~headers.matches("content-encoding")),
        "http_cacheable": http.most(headers.matches("(^|,)(etag|age|via|x-cache|last-modified)(,|$)")),
        "http_few_reply_headers": http.most(headers.present & (headers["commas"] < _FEW_HEADERS)),
    }


def _injection_codes(http: Transactions) -> Codes:
    places = [
        injections(http.text(column))
        for column in ("uri", "request_body", "user_agent", "referrer", "request_content_type")
    ]
    found = {kind: np.any([place[kind] for place in places], axis=0) for kind in places[0]}
    found["traversal"] |= http.text("uri").matches(_ESCAPED_PARENT)
    return {
        **{f"injects_{kind}": http.any(rows) for kind, rows in found.items()},
        "injections": http.count(np.any(list(found.values()), axis=0)),
        "http_syntax": http.typical(http.text("uri").unquoted()["syntax"]),
    }
