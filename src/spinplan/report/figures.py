"""The figures of the reports, as Matplotlib `Figure` objects. They need no pyplot and change no global setting."""

from spinplan.report.design_figures import error_across_tissue, precision_against_time, schedule, sensitivity, sweep
from spinplan.report.map_figures import agreement, histograms, maps, regression, residuals, voxel

__all__ = [
    "agreement",
    "error_across_tissue",
    "histograms",
    "maps",
    "precision_against_time",
    "regression",
    "residuals",
    "schedule",
    "sensitivity",
    "sweep",
    "voxel",
]
