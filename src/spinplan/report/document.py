"""Sections into a page. The template escapes all text, and its policy forbids the page any request."""

from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from spinplan.base.text import TextTable, to_html
from spinplan.report.charts import image_address
from spinplan.report.methods import Methods
from spinplan.report.viewer import Viewer

_TEMPLATES = Environment(
    loader=PackageLoader("spinplan.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"image_address": image_address, "to_html": to_html}


@dataclass(frozen=True)
class Section:
    """A heading, a sentence on how to read what follows, a figure or a viewer, then sentences and tables."""

    title: str
    caption: str = ""
    figure: Figure | None = None
    blocks: Sequence[str | TextTable] = ()
    viewer: Viewer | None = None


def render(
    title: str, headline: str, notes: Sequence[str], sections: Sequence[Section], methods: Methods, command: str | None
) -> str:
    """The page. At most one section has a viewer."""
    page = _TEMPLATES.get_template("page.html").render(
        title=title, headline=headline, notes=notes, sections=sections, methods=methods, command=command
    )
    return page.encode(errors="replace").decode()  # a file's name need not be valid Unicode
