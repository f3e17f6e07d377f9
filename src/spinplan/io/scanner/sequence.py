"""What kind of pulse sequence was played, in fixed words that cannot identify a patient."""

import re
from collections.abc import Sequence

from spinplan.io.scanner import headers
from spinplan.io.scanner.volumes import Volume, distinct, grouped

#: The fields in which a sequence or its user names it.
_NAME_FIELDS = (
    "PulseSequenceType",
    "PulseSequenceName",
    "PulseSequenceDetails",
    "SequenceName",
    "SeriesDescription",
    "ProtocolName",
)


def _any_word(*words: str) -> re.Pattern[str]:
    """Matches any of the patterns between characters that are not letters, as in "T1_MOLLI_5(3)3"."""
    return re.compile(rf"(?<![a-z])({'|'.join(words)})(?![a-z])", re.IGNORECASE)


# Those that end in [23]d are Siemens's sequence names.
_SPIN_ECHO = _any_word("spin.?echo", "[tfm]se", "mese", "semc", "se.mc", "cpmg", "(ep)?se[23]d")
_GRADIENT_ECHO = _any_word("gradient.?echo", "(m|me|f|ef)?gre", "f?spgr", "flash", "m?ffe", "tfe", "(t?fl|epfid)[23]d")
_SSFP = _any_word("b?ssfp", "trufi", "true.?fisp", "fiesta", "ciss", "b.?[ft]fe", "tfi[23]d")
_LOOK_LOCKER = _any_word("(sh)?molli", "look.?locker", "ti.?scout")
_SATURATION_RECOVERY = _any_word("m?sasha", "smart1?(map)?", "saturation.?recovery")
_FAT_SUPPRESSED = _any_word("spa?ir", "fat.?sat")
_SPIN_LOCK = re.compile(r"t1[\W_]*(rho|ρ|r(?![a-z]))|spin[\W_]*lock", re.IGNORECASE)

#: Fat saturation, Siemens's spectral fat saturation, and water excitation.
_FAT_SCAN_OPTIONS = {"FS", "SFS", "WE"}
#: The steady states of `SteadyStatePulseSequence` that keep transverse magnetization, by their first words.
_COHERENT_STEADY_STATES = {"FREE", "TRANSVERSE", "TIME"}
#: A Look-Locker curve has three unknowns. MP2RAGE, with two inversion times, is another method.
_FEWEST_LOOK_LOCKER_TIMES = 3


def sequence_words(volumes: Sequence[Volume]) -> list[str]:
    """Those that the headers show of: echo-train, fat-suppressed, gradient-echo, look-locker, spin-echo, ssfp."""
    first = volumes[0]
    fields = _fields_with_name(first)
    echoes = echo_kinds(fields)
    found = set(echoes)
    if _is_ssfp(fields):
        found.add("ssfp")
    if _is_fat_suppressed(fields):
        found.add("fat-suppressed")
    if "spin-echo" in echoes and _is_echo_train(volumes):
        found.add("echo-train")
    if is_called_look_locker(fields) or ("gradient-echo" in echoes and _samples_one_recovery(volumes)):
        found.add("look-locker")
    return sorted(found)


def echo_kinds(fields: headers.Fields) -> set[str]:
    """Which of "spin-echo" and "gradient-echo" the coded fields show or, where they show neither, the names."""
    codes = {*_codes(fields, "ScanningSequence"), *_codes(fields, "EchoPulseSequence"), *headers.image_codes(fields)}
    spin = bool(codes & {"SE", "SPIN", "BOTH"})
    gradient = bool(codes & {"GR", "GRADIENT", "BOTH", "FFE"})
    if not spin and not gradient:
        spin = _is_called(fields, _SPIN_ECHO)
        gradient = _is_called(fields, _GRADIENT_ECHO) or _is_ssfp(fields)
    kinds = {"spin-echo": spin, "gradient-echo": gradient}
    return {kind for kind, shown in kinds.items() if shown}


def is_called_look_locker(fields: headers.Fields) -> bool:
    """Whether the sequence or its series is named as MOLLI or another Look-Locker method."""
    return _is_called(fields, _LOOK_LOCKER)


def is_called_spin_lock(volume: Volume) -> bool:
    """Whether the sequence, its series or its file is named as a T1rho measurement."""
    return _is_called(_fields_with_name(volume), _SPIN_LOCK)


def _is_ssfp(fields: headers.Fields) -> bool:
    coherent = _codes(fields, "SteadyStatePulseSequence") & _COHERENT_STEADY_STATES
    return bool(coherent) or "TRSS" in _codes(fields, "SequenceVariant") or _is_called(fields, _SSFP)


def _is_fat_suppressed(fields: headers.Fields) -> bool:
    return (
        bool(_codes(fields, "ScanOptions") & _FAT_SCAN_OPTIONS)
        or "FAT" in _codes(fields, "SpectrallySelectedSuppression")
        or "WATER" in _codes(fields, "SpectrallySelectedExcitation")
        or bool(headers.filters(fields) & {"W", "WATER"})
        or _is_called(fields, _FAT_SUPPRESSED)
    )


def _is_echo_train(volumes: Sequence[Volume]) -> bool:
    """Whether the echo times are those of one excitation, and not of one scan each."""
    first = volumes[0]
    echoes = len(distinct(volumes, "EchoTime"))
    # Echo-planar trains make one image, and spin-lock sequences keep their own times in EchoTime.
    if echoes < 2 or "EP" in _codes(first.fields, "ScanningSequence") or is_called_spin_lock(first):
        return False
    if any((headers.number(volume.fields.get("EchoNumber")) or 0) > 1 for volume in volumes):
        return True
    train_length = headers.number(first.fields.get("EchoTrainLength"))
    if len({volume.series for volume in volumes}) == 1:
        return train_length != 1
    return train_length == echoes  # Siemens XA can save each echo of a train as a series.


def _samples_one_recovery(volumes: Sequence[Volume]) -> bool:
    """Whether one series has several inversion times, and repeats its excitation before the last of them."""
    if _is_called(_fields_with_name(volumes[0]), _SATURATION_RECOVERY):
        return False
    for series in grouped(volumes, lambda volume: volume.series):
        times = distinct(series, "InversionTime")
        repetitions = distinct(series, "RepetitionTime")
        if len(times) >= _FEWEST_LOOK_LOCKER_TIMES and repetitions and repetitions[-1] < times[-1]:
            return True
    return False


def _fields_with_name(volume: Volume) -> headers.Fields:
    """The header, with a NIfTI's file name added to its description, because BIDS names the method there."""
    if volume.format != "NIfTI":
        return volume.fields
    return {**volume.fields, "SeriesDescription": f"{volume.title} {volume.path.name}"}


def _is_called(fields: headers.Fields, pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(headers.text(fields[name])) for name in _NAME_FIELDS if name in fields)


def _codes(fields: headers.Fields, name: str) -> set[str]:
    return set(headers.words(fields.get(name)))
