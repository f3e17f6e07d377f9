"""Draw overview.png, the README's picture, from simulated data: `python docs/overview.py`."""

from pathlib import Path

import spinplan as sp
from spinplan.planning.curves import DesignCurves
from spinplan.report.charts import panels
from spinplan.report.design_figures import draw_errors, draw_signals
from spinplan.report.layers import fit_views
from spinplan.report.layout import Layout
from spinplan.report.map_figures import draw_layer

plan = sp.design("t1rho")
knee = sp.simulate_phantom(plan, "knee")
maps = sp.fit(plan.scan, knee.data)

evidence, layout = DesignCurves.of(plan), Layout.of(maps.status.shape, knee.phantom.affine)
figure, (signals, errors, picture) = panels(3, height=3)
for axes, lines in ((signals, draw_signals(signals, evidence)), (errors, draw_errors([errors], evidence))):
    axes.legend(lines.values(), lines, frameon=False, fontsize=8, handlelength=1.2, borderaxespad=0.1)
picture.set_position((0.68, 0.1, 0.245, 0.8))
draw_layer(picture, fit_views(maps)["T1rho"][0], layout, layout.shape[0] // 2)
titles = ("Design the scan", "Know its error", "Map T1rho (ms)")
for centre, title in zip((0.2, 0.533, 0.8), titles, strict=True):
    figure.text(centre, 1, title, ha="center", fontweight="bold")
picture.set_title("")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=150, bbox_inches="tight")
