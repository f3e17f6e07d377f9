"""Take the pictures of the app, from simulated data: `python -m docs.screenshots`."""

from pathlib import Path

from benchmarks.app import opened_app, wait_for_design

HERE = Path(__file__).parent

with opened_app(1400, 860) as tab:
    tab.get_by_label("Present tsl (ms)").fill("1, 10, 30, 55")
    wait_for_design(tab, "evaluate")
    tab.locator('[data-part="plan charts"] text', has_text="present").wait_for()
    tab.screenshot(path=HERE / "app-plan.png")

    tab.get_by_role("tab", name="Map").click()
    tab.get_by_role("button", name="Simulated knee").click()
    tab.wait_for_selector('.viewer[aria-busy="false"]')
    tab.screenshot(path=HERE / "app-map.png")
