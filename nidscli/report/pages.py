"""HTML pages: one file each, which loads nothing from outside."""

import base64
import hashlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from nidscli import __version__
from nidscli.text import amount, clock, percent, printable, size, span

_TEMPLATES = Path(__file__).parent / "templates"


def render_page(template: str, **values: object) -> str:
    """Fill a template that extends base.html. Every value is escaped, unless it is Markup."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {function.__name__: function for function in (amount, clock, percent, size, span)}
    environment.filters["number"] = "{:,}".format
    script = (_TEMPLATES / "page.js").read_text(encoding="utf-8")
    return environment.get_template(template).render(
        version=__version__,
        style=Markup((_TEMPLATES / "page.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        **values,
    )
