"""Results as offline HTML pages, and as Matplotlib figures. Nothing here estimates anything."""

from spinplan.report import figures
from spinplan.report.choices import choice_page
from spinplan.report.pages import comparison_page, design_page, evaluation_page, fit_page
from spinplan.report.sequences import sequence_page

__all__ = ["choice_page", "comparison_page", "design_page", "evaluation_page", "figures", "fit_page", "sequence_page"]
