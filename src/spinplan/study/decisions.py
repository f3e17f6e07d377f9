"""One choice of model for each protocol of a study, so that its subjects can be compared."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median_low

from spinplan.declaration.model import Model
from spinplan.fitting.maps import Maps
from spinplan.fitting.refining import Decision
from spinplan.study.flags import rounded_text
from spinplan.study.records import SeriesRecord

#: A protocol gets a refinement if more than this share of its series call for it. Chance gives a far smaller share.
_ENOUGH = 0.05


def protocol_of(model: Model, maps: Maps) -> str:
    """What the series of one protocol have in common: the named `model`'s schedule, the vendor and the sequence."""
    read = maps.facts.get("data")
    sequence = [read.get(key) for key in ("vendor", "sequence")] if isinstance(read, Mapping) else []
    settings = sorted(maps.scan.settings.items())
    schedule = [values.tolist() for name, values in settings if name in model.required_settings]
    return rounded_text([*sequence, *schedule])


def overruled(records: Mapping[str, SeriesRecord]) -> dict[str, Decision]:
    """The series whose maps were not fitted under their protocol's decision, each with that decision."""
    protocols: dict[str, list[Decision]] = {}
    for record in records.values():
        protocols.setdefault(record.played, []).append(record.own_decision)
    joint = {played: _joint(decisions) for played, decisions in protocols.items()}
    return {name: joint[record.played] for name, record in records.items() if record.decision != joint[record.played]}


def _joint(decisions: Sequence[Decision]) -> Decision:
    """The refinement that most series call for, if enough do, with the median of each setting that they chose."""
    votes = Counter(sorted(each.refinement for each in decisions if each.refinement is not None))
    leading = max(votes, key=lambda place: votes[place], default=None)
    refinement = leading if leading is not None and votes[leading] > _ENOUGH * len(decisions) else None
    chosen = [each.settings for each in decisions if each.refinement == refinement and each.settings]
    names = sorted({name for settings in chosen for name in settings})
    return Decision(refinement, {name: median_low(each[name] for each in chosen if name in each) for name in names})
