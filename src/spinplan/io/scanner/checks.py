"""Checks that an experiment's volumes can be compared, voxel by voxel."""

from collections.abc import Sequence

from spinplan.base.errors import InputError
from spinplan.io.arrays import shape_text
from spinplan.io.scanner import headers
from spinplan.io.scanner.volumes import Volume, grouped

_GRID_REMEDY = "Check for missing files, choose matching series with `series`, or resample to one grid."


def check_faults(volumes: Sequence[Volume]) -> None:
    """Refuse volumes whose files have a flaw."""
    for volume in volumes:
        if volume.fault:
            raise InputError(volume.fault)


def check_grid(volumes: Sequence[Volume]) -> None:
    """Refuse volumes that do not all lie on one grid, and name one that differs from most."""
    like_the_first = sum(volumes[0].shares_grid(other) for other in volumes)
    usual = volumes[0] if like_the_first >= len(volumes) / 2 else volumes[-1]
    odd = next((volume for volume in volumes if not usual.shares_grid(volume)), None)
    if odd is None:
        return
    if odd.shape != usual.shape:
        raise InputError(
            f"{odd.name} is {shape_text(odd.shape)}, not {shape_text(usual.shape)} like {usual.name}. {_GRID_REMEDY}"
        )
    if _slices_have_own_settings(volumes, odd):
        raise InputError(
            f"The slices of {odd.name} were not measured with the same settings, such as inversion times, "
            "so they make no volume. Give the files of one slice at a time."
        )
    raise InputError(f"{odd.name} lies in another position than {usual.name}. {_GRID_REMEDY}")


def _slices_have_own_settings(volumes: Sequence[Volume], odd: Volume) -> bool:
    """Whether one DICOM series fell apart into single slices, with several measurements in the odd one's place."""
    single_slices = all(volume.format == "DICOM" and len(volume.pieces) == 1 for volume in volumes)
    one_series = all(volume.series == odd.series for volume in volumes)
    return single_slices and one_series and sum(odd.shares_grid(volume) for volume in volumes) > 1


def check_gain(volumes: Sequence[Volume]) -> None:
    """Refuse series whose signals are on different scales that the headers cannot undo."""
    signals = [volume for volume in volumes if volume.component != "phase"]
    _check_receiver_gain(signals)
    _check_philips_scale(signals)


def _check_receiver_gain(volumes: Sequence[Volume]) -> None:
    known = [volume for volume in volumes if volume.fields.get("ReceiverGain")]
    by_gain = grouped(known, lambda volume: str(volume.fields["ReceiverGain"]))
    if len(by_gain) > 1:
        usual = max(by_gain, key=len)
        odd = next(volume for volume in known if volume not in usual)
        raise InputError(
            f"The receiver gain of {odd.name} differs from that of {usual[0].name}, and the header does not say by "
            "how much the signal changes. Leave it out with `series`, or scan again with the gain held fixed."
        )


def _check_philips_scale(volumes: Sequence[Volume]) -> None:
    philips = [volume for volume in volumes if headers.vendor(volume.fields) == "Philips"]
    unscaled = [volume for volume in philips if headers.philips_factor(volume.fields) is None]
    several_dicom_series = volumes[0].format == "DICOM" and len({volume.series for volume in volumes}) > 1
    if unscaled and (several_dicom_series or len(unscaled) < len(philips)):
        raise InputError(
            f"{unscaled[0].name} lacks the Philips scale slope (2005,100E), without which its signal cannot be "
            "compared with the others'. Export it again with private tags kept."
        )
