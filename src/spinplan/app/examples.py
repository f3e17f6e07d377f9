"""Simulated data for a first visit."""

from collections.abc import Mapping
from typing import NamedTuple

from spinplan.app.calls import Call
from spinplan.app.folder import OWN


class Example(NamedTuple):
    """A built-in model, the digital phantom that it scans, the folder for that, and the options of `simulate`."""

    model: str
    phantom: str
    folder: str
    options: Mapping[str, object]

    @property
    def call(self) -> Call:
        """The call that writes it."""
        return Call("simulate", [self.model], {"phantom": self.phantom, **self.options, "output": self.folder})

    @property
    def typed(self) -> dict[str, str]:
        """What the Map screen needs to open it."""
        truth = f"{self.folder}/truth"
        return {"data": self.folder, "labels": f"{truth}/labels.nii.gz", "names": f"{truth}/names.csv"}


#: By the words on their buttons.
EXAMPLES = {
    "Simulated knee": Example("t1rho", "knee", f"{OWN}/knee", {"settings": {"tsl": [1, 5, 10, 20, 30, 40, 47, 55]}}),
    "Simulated ¹³C pyruvate": Example(
        "pyruvate",
        "tubes",
        f"{OWN}/carbon",
        {"settings": {"flip": [15, 30], "tr": 2}, "count": 30, "prior": {"kPL": (0.02, 0.1)}},
    ),
}
