"""Which images are magnitude, phase, real and imaginary, and which of them make each measurement."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from spinplan.base.errors import InputError, choose
from spinplan.base.text import joined
from spinplan.io.scanner import headers
from spinplan.io.scanner.volumes import Measurement, Volume, is_number_list, numbered

_NAMES = ("magnitude", "phase", "real", "imaginary")
# The sets of components that make a measurement, best first. Real and imaginary parts come before magnitude and phase
# because scanners interpolate phase images across their wraps. A corrected-real image has its sign from the scanner's
# guess at the phase, so a magnitude is safer.
_RECIPES = (
    ("complex",),
    ("real", "imaginary"),
    ("magnitude", "phase"),
    ("magnitude",),
    (headers.CORRECTED_REAL,),
    ("real",),
)
_MISLABELLED = (
    "The sidecar of the magnitude images calls them phase. They were read as magnitudes, because the phase has a "
    "file of its own and they lack its offset. Overrule this with `components`."
)


def label_components(volumes: Sequence[Volume], choices: Mapping[str, str | int]) -> list[Volume]:
    """The volumes, each with the component that the user names for it, or else the one that it certainly is."""
    named: dict[Volume, str] = {}
    for name, choice in choices.items():
        component = choose({known: known for known in _NAMES}, name, "component")
        for volume in _matching(volumes, component, str(choice)):
            if named.setdefault(volume, component) != component:
                raise InputError(f"`components` makes {volume.name} both {named[volume]} and {component}.")
    mislabelled = _magnitudes_called_phase(volumes)
    labelled = []
    for volume in volumes:
        if volume in named:
            labelled.append(replace(volume, component=named[volume], is_map=False))
        elif volume in mislabelled:
            labelled.append(replace(volume, component="magnitude", notes=(*volume.notes, _MISLABELLED)))
        else:
            labelled.append(volume)
    return labelled


def pair_components(volumes: Sequence[Volume], notes: list[str]) -> list[Measurement]:
    """The measurements, in the volumes' order, from the best set of components that all of them have."""
    candidates = _by_measurement(volumes)
    for recipe in _RECIPES:
        if all(set(recipe) <= parts.keys() for parts in candidates):
            break
    else:
        incomplete = next(parts for parts in candidates if "magnitude" not in parts)
        lone = next(iter(incomplete.values()))
        raise InputError(
            f"{lone.name} is a {lone.component} image, and the image that goes with it is missing. "
            "Give magnitude, magnitude and phase, or real and imaginary images for every measurement. "
            'If its header is wrong, say what it is, as in `components={"magnitude": PATTERN}`.'
        )
    unused = sorted({volume.component for volume in volumes} - set(recipe))
    if len(recipe) == 2:
        notes.append(f"Made complex images from the {recipe[0]} and {recipe[1]} images.")
    elif unused == [headers.CORRECTED_REAL]:
        notes.append(f"Used the {recipe[0]} images, and not the {headers.CORRECTED_REAL} images beside them.")
    elif unused:
        notes.append(f"Used the {recipe[0]} images: the {joined(unused)} images are no full set.")
    return [tuple(parts[component] for component in recipe) for parts in candidates]


def _by_measurement(volumes: Sequence[Volume]) -> list[dict[str, Volume]]:
    """Each measurement's volumes by component. Among equal settings, the nth phase goes with the nth magnitude."""
    measurements: dict[object, dict[str, Volume]] = defaultdict(dict)
    seen: Counter[object] = Counter()
    for volume in volumes:
        settings = frozenset(volume.values.items())
        seen[settings, volume.component] += 1
        repeat = seen[settings, volume.component]
        measurements[settings, repeat][volume.component] = volume
    return list(measurements.values())


def _matching(volumes: Sequence[Volume], component: str, choice: str) -> list[Volume]:
    """The volumes of the series with these numbers, or else of the files whose names match this pattern."""
    if is_number_list(choice) and (in_series := _in_series(volumes, choice)):
        return in_series
    argument = f'`components={{"{component}": "{choice}"}}`'
    matches = []
    for volume in volumes:
        matched = [_name_matches(path, choice) for path in volume.paths]
        if all(matched):
            matches.append(volume)
        elif any(matched):
            raise InputError(f"{argument} matches only some of the slices of {volume.name}.")
    if not matches:
        raise InputError(f"{argument} matches no image. Give a series number, or a file name such as *_ph.nii.gz.")
    return matches


def _in_series(volumes: Sequence[Volume], numbers: str) -> list[Volume]:
    return [volume for part in numbers.split(",") for volume in numbered(volumes, part)]


def _name_matches(path: Path, pattern: str) -> bool:
    """Whether the pattern matches the file's name, or the end of its path."""
    ending = Path(*path.absolute().parts[-len(Path(pattern).parts) :])
    return fnmatch(str(ending), str(Path(pattern)))


def _magnitudes_called_phase(volumes: Sequence[Volume]) -> set[Volume]:
    """The magnitudes to which dcm2niix gave the image type of the phase that was in the same Philips file.

    Their names lack the mark that the phase file has, and their values lack the offset that makes a phase signed.
    """
    phases = [volume for volume in volumes if volume.format == "NIfTI" and volume.component == "phase"]
    unmarked_paths = set()
    for phase in phases:
        unmarked = headers.COMPONENT_IN_NAME.sub("", phase.path.name)
        if phase.has_offset and unmarked != phase.path.name:
            unmarked_paths.add(phase.path.with_name(unmarked))
    return {volume for volume in phases if volume.path in unmarked_paths and not volume.has_offset}
