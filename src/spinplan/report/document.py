"""Sections into a page. The template escapes all text, and its policy forbids the page any request."""

from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from spinplan.base.notes import is_warning
from spinplan.base.text import Block
from spinplan.report.charts import image_addresses
from spinplan.report.colours import NO_VALUE
from spinplan.report.embedding import embedded
from spinplan.report.methods import Methods
from spinplan.report.viewer import Viewer

_TEMPLATES = Environment(
    loader=PackageLoader("spinplan.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"image_addresses": image_addresses, "embedded": embedded}
_TEMPLATES.tests["warning"] = is_warning
_TEMPLATES.globals["no_value"] = NO_VALUE


@dataclass(frozen=True)
class Section:
    """One part of a page.

    Attributes:
        title: Its heading.
        caption: A sentence on how to read what follows.
        figure, viewer: What it shows first, if anything.
        blocks: The sentences and tables that follow.
    """

    title: str
    caption: str = ""
    figure: Figure | None = None
    blocks: Sequence[Block] = ()
    viewer: Viewer | None = None


def filled(template: str, **values: object) -> str:
    """One of the files in `templates`, with these values."""
    text = _TEMPLATES.get_template(template).render(values)
    return text.encode(errors="replace").decode()  # a file's name need not be valid Unicode


def blocks_html(blocks: Sequence[Block], notes: Sequence[str] = ()) -> str:
    """Any `notes`, then sentences and tables, as a page has them. `blocks.css` styles them."""
    return filled("fragment.html", blocks=blocks, notes=notes).strip() if blocks or notes else ""


def render(
    title: str, headline: str, notes: Sequence[str], sections: Sequence[Section], methods: Methods, command: str | None
) -> str:
    """The HTML of a page that needs no other file and no network.

    Args:
        title: The page's heading.
        headline: Its main result, in a sentence.
        notes: What the reader should know before trusting that result.
        sections: The body. At most one may have a viewer.
        methods: How the result was made, for a paper's methods section.
        command: The command that made it, or None if no command did.
    """
    return filled(
        "page.html", title=title, headline=headline, notes=notes, sections=sections, methods=methods, command=command
    )
