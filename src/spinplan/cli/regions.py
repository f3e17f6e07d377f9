"""The options that name regions, which `fit`, `compare` and `batch` share."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.analysis.scores import region_table
from spinplan.base.errors import InputError
from spinplan.fitting.maps import Maps
from spinplan.io.tables.numbers import read_labels


def label_names(names: Path | None, labels: object) -> dict[int, str] | None:
    """--names."""
    if names and labels is None:
        raise InputError("--names names the regions of --labels. Give both.")
    return read_labels(names) if names else None


def region_tables(maps: Maps, labels: np.ndarray, names: Mapping[int, str] | None) -> dict[str, list[dict[str, Any]]]:
    """The table of each target, ready for JSON."""
    return {name: [asdict(region) for region in region_table(maps[name], labels, names)] for name in maps.targets}
