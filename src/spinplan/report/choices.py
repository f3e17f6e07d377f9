"""The page of a choice between two models."""

import numpy as np

from spinplan import __version__
from spinplan.fitting.model_choice import EITHER, FALSE_CHOICE, FIRST, NEITHER, SECOND, ModelChoice
from spinplan.report.document import Section, render
from spinplan.report.embedding import LONGEST_SIDE
from spinplan.report.layers import Layer
from spinplan.report.layout import Layout
from spinplan.report.methods import Methods
from spinplan.report.viewer import Viewer

#: The colours of the evidence end here, where it is beyond all doubt.
_STRONG_EVIDENCE = 25.0


def choice_page(choice: ModelChoice, *, command: str | None = None) -> str:
    """Where each of two models is supported. `command` is the command line to quote."""
    first, second = choice.models
    codes = choice.choice
    side = np.select([codes == FIRST, codes == SECOND, codes == EITHER], [-1.0, 1.0, 0.0], np.nan)
    layers = [
        Layer(f"{first} (−1) or {second} (+1)", side, "vik", (-1, 1)),
        Layer(f"evidence for {second}", choice.evidence, "vik", (-_STRONG_EVIDENCE, _STRONG_EVIDENCE)),
    ]
    summary = choice.summary()
    viewer = Viewer(
        Layout.of(codes.shape, choice.affine).within(LONGEST_SIDE),
        views={"Choice": layers},
        readings={layer.title: (layer.values, None) for layer in layers},
        present=codes != NEITHER,
        labels=choice.labels,
        names={region["label"]: region["name"] for region in summary["regions"]},
        side_by_side=True,
    )
    sections = [
        Section("Maps", "Click a voxel, or use the arrow keys, to see its values.", viewer=viewer),
        Section("Voxels", blocks=choice.blocks()),
    ]
    methods = (
        f"The models {first} and {second} were fitted to each voxel by maximum likelihood under the same noise, and "
        f"compared by a likelihood-ratio test at the {FALSE_CHOICE:.0%} level. "
        f"The analysis used spinplan {__version__}."
    )
    return render(
        f"{first} against {second}", choice.headline, summary["notes"], sections, Methods(methods, []), command
    )
