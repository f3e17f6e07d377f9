"""Short scans against a long one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spinplan.analysis.comparison import Comparison, compare
from spinplan.base.errors import InputError
from spinplan.base.progress import track
from spinplan.core.scan import Scan
from spinplan.fitting.fit import fit


def compare_subsets(
    scan: Scan,
    data: Any,
    subsets: Mapping[str, Sequence[int] | np.ndarray],
    *,
    fitting: Mapping[str, Any] | None = None,
    **options: Any,
) -> Comparison:
    """Score fits of some measurements, by index, against the fit of all (Zibetti and others, Tables 2 and 3).

    `fitting` holds arguments of `fit`, and `options` those of `compare`. Every subset is given the noise that the
    whole scan shows, since a few measurements show it poorly.
    """
    arguments: dict[str, Any] = {"mask": options.get("mask"), **(fitting or {})}
    whole = fit(scan, data, **{key: value for key, value in arguments.items() if key != "estimator"})
    if arguments.get("noise_map") is None:
        arguments |= {"noise": whole.noise, "noise_roi": None, "noise_from": None}
    name = whole.targets[0]
    maps = {
        label: fit(scan.select(indices), np.asarray(data)[..., list(indices)], **arguments)[name]
        for label, indices in track(subsets.items(), "Fitting subsets", len(subsets))
    }
    result = compare(maps, reference=whole[name], name=name, unit=whole.unit(name), **options)
    return replace(result, repeatability=None, notes=whole.notes)  # subsets of one scan are not repeats of it


def subset_of(scan: Scan, wanted: Mapping[str, Any]) -> np.ndarray:
    """The indices of the measurements that have the `wanted` settings. Each measurement can be used once."""
    columns = np.broadcast_arrays(*(np.ravel(values) for values in wanted.values()))
    have = np.array([scan.arrays[name] for name in wanted])
    chosen: list[int] = []
    for values in np.transpose(columns):
        matches = [
            i for i in np.flatnonzero(np.isclose(have.T, values, rtol=2e-3, atol=0).all(axis=1)) if i not in chosen
        ]
        if not matches:
            asked = ", ".join(f"{name} = {value:g}" for name, value in zip(wanted, values, strict=True))
            raise InputError(
                f"The data has no unused measurement with {asked}; it has {', '.join(f'{x:g}' for x in have[0])}. "
                "Design on those values, with --vary NAME=LIST --no-repeats."
            )
        chosen.append(int(matches[0]))
    return np.array(chosen)


def spaced_subset(scan: Scan, count: int, logarithmic: bool) -> np.ndarray:
    """The indices of `count` measurements nearest to even, or geometric, spacing of the setting that varies."""
    values = max(
        (x for name, x in scan.arrays.items() if scan.model.settings[name].per == "measurement"),
        key=lambda x: len(set(x)),
    )
    if not 1 < count <= len(values):
        raise InputError(f"A subset has from 2 to {len(values)} measurements; got {count}.")
    positions = np.log(np.maximum(values, values[values > 0].min() / 2)) if logarithmic else values
    chosen: list[int] = []
    for wanted in np.linspace(positions.min(), positions.max(), count):
        chosen.append(next(int(i) for i in np.argsort(abs(positions - wanted), kind="stable") if i not in chosen))
    return np.array(chosen)
