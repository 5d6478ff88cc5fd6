"""The syntax of other languages in a request. These describe kinds of injection, and no tool or exploit."""

import numpy as np

from nidscli.features.protocols.text import Texts

_COMMANDS = r"(cat|ls|id|whoami|wget|curl|uname|nc|ping|echo|sh|bash|chmod|rm|cd|pwd|dir|ipconfig|ifconfig|powershell)"
SYNTAX = {
    "sql": (
        r"union(\s|/\*.*?\*/)+(all\s+)?select\b",
        r"""['")]\s*(or|and|xor|\|\||&&)\s*[('"]*\w+['"]?\s*([=<>(]|like\b|--|#)""",
        r"\s(and|or)\s+\(*\d+\s*[=<>]\s*\(?\d+",
        r"\b(sleep|benchmark|pg_sleep|extractvalue|updatexml|load_file|group_concat|ascii|substr|substring)\s*\(",
        r"waitfor\s+delay|information_schema|into\s+(out|dump)file|xp_cmdshell",
        r"order\s+by\s+\d+\s*(--|#)|'\s*\)*\s*(--\s|--$|#$)|\(\s*select\s",
    ),
    "script": (r"<script\b|<(img|svg|body|iframe)\b[^>]*\bon\w+\s*=|\balert\s*\(|document\.cookie",),
    "traversal": (r"(\.\.;?[/\\]+){2}|/etc/(passwd|shadow)|(win|boot)\.ini|=(php|file|expect)://|/proc/self",),
    "shell": (
        rf"([;|`\n]|&&|\$\()\s*{_COMMANDS}([\s;|`)]|$)",
        rf"(cmd|exec|command)={_COMMANDS}([\s;&]|$)",
        r"/bin/(ba)?sh\b|cmd(\.exe)?\s+/c\s|\(\)\s*\{\s*:;",
    ),
    "code": (
        r"\$\{[^}]*(jndi|\$\{|::-|\(#)|%\{\(?#|\{\{[^}]*(\d\*\d|__\w+__)",
        r"<\?php|<%@|<!entity\s|\b(ro0ab|yv66vg)|java\.lang\.(runtime|process)|\.classloader\b",
        r"\.(getclass|forname|getmethod|currentthread)\(|processbuilder|__import__|child_process",
        r"\b(eval|assert|system|passthru|shell_exec|base64_decode|phpinfo|getruntime|ini_set)\s*\(|call_user_func",
        r"""["']@type["']\s*:\s*["'](com|java|javax|org)\.""",
    ),
}
_PATTERNS = {kind: "|".join(patterns) for kind, patterns in SYNTAX.items()}


def injections(texts: Texts) -> dict[str, np.ndarray]:
    """For each kind of SYNTAX, the rows that hold it."""
    plain = texts.unquoted()
    suspect = plain.matches("|".join(_PATTERNS.values()), among=texts.present)
    return {kind: plain.matches(pattern, among=suspect) & suspect for kind, pattern in _PATTERNS.items()}
