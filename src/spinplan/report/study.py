"""The index of a study, and the small pictures by which it links to the page of each series."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.image import imsave

from spinplan.base.text import Block
from spinplan.fitting.maps import Maps
from spinplan.report.colours import NO_VALUE
from spinplan.report.document import filled
from spinplan.report.layers import estimate_layer
from spinplan.report.layout import Layout, central

#: The pixels along the longer side of a thumbnail.
_SIDE = 144


class SeriesLink(NamedTuple):
    """A series in the index: its name, its page's path from the index, its `thumbnail`, and a few words on it."""

    name: str
    page: str
    thumbnail: bytes
    remark: str


def thumbnail(maps: Maps) -> bytes:
    """A PNG of the central slice of the first target, in the colours that its page starts with."""
    layout, layer = Layout.of(maps.status.shape, maps.affine), estimate_layer(maps, maps.targets[0])
    picture = layer.picture(layout, central(layout.occupancy(np.isfinite(layer.values))))
    extent = np.multiply(picture.shape, (layout.aspect, 1))
    lengths = np.ceil(_SIDE * extent / extent.max()).astype(int)
    rows, columns = ((np.arange(length) + 0.5) / length for length in lengths)
    picture = picture[np.ix_((rows * picture.shape[0]).astype(int), (columns * picture.shape[1]).astype(int))]

    levels = np.rint(np.nan_to_num(layer.fractions(picture)) * (len(layer.palette) - 1)).astype(int)
    is_stripe = np.indices(picture.shape).sum(axis=0) % 8 < 2
    hatching = np.array([to_rgb(colour) for colour in NO_VALUE])[is_stripe.astype(int)]
    file = io.BytesIO()
    colours = np.where(np.isfinite(picture)[..., None], layer.palette[levels], hatching)
    imsave(file, colours, format="png")
    return file.getvalue()


def study_page(headline: str, notes: Sequence[str], series: Sequence[SeriesLink], blocks: Sequence[Block]) -> str:
    """The index: a picture of each series that leads to its page, then sentences and tables."""
    links = [(each, quote(each.page, errors="replace"), base64.b64encode(each.thumbnail).decode()) for each in series]
    return filled("study.html", title="Study", headline=headline, notes=notes, links=links, blocks=blocks)
