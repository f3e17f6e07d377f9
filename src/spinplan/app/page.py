"""The one page of the app, and the state that each browser tab keeps behind it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.resources import files

from nicegui import app, background_tasks, ui

from spinplan.app.calls import Spelt
from spinplan.app.desk import Desk
from spinplan.app.elements import column
from spinplan.app.map_screen import MapScreen
from spinplan.app.mapping import MapDesk
from spinplan.app.plan_screen import PlanScreen
from spinplan.app.planning import PilotRegion, PlanDesk
from spinplan.report.colours import LINES
from spinplan.report.document import filled


@dataclass
class _Tab:
    """A browser tab: its identity, its two desks, and which screen is in front."""

    owner: str | None
    planning: PlanDesk
    mapping: MapDesk
    screen: str = "Plan"


async def build_page(models: Mapping[str, Spelt]) -> None:
    """Show the state of the tab that asks, which is fresh unless the tab is reloading or was duplicated."""
    own_style = (files("spinplan.app") / "static/app.css").read_text(encoding="utf-8")
    ui.add_css("\n".join([filled("blocks.css"), filled("viewer.css"), own_style]))
    ui.colors(primary=LINES[0])
    client = ui.context.client
    await client.connected()
    if not client.has_socket_connection:  # What fetched the page was no browser.
        return
    tab = _tab(client.tab_id, models)

    async def to_plan(pilot: PilotRegion) -> None:
        tabs.value = "Plan"
        ui.run_javascript("scrollTo(0, 0)")  # The button is far down its screen, and the progress is at the top.
        await tab.planning.take_pilot(pilot)

    with column("banner"):
        ui.label("spinplan").classes("name")
        with ui.tabs(on_change=lambda event: setattr(tab, "screen", event.value)).props("no-caps dense") as tabs:
            for name in ("Plan", "Map"):
                ui.tab(name)
        ui.label("Research software, not a medical device").classes("hint")
    with ui.tab_panels(tabs, value=tab.screen, animated=False):
        with ui.tab_panel("Plan"):
            plan_screen = PlanScreen(tab.planning)
        with ui.tab_panel("Map"):
            map_screen = MapScreen(tab.mapping, to_plan)
    for desk, screen in ((tab.planning, plan_screen), (tab.mapping, map_screen)):
        desk.watcher = screen.show
        screen.show()
        client.on_delete(_forgetting(desk))
    if not (tab.planning.is_current or tab.planning.job or tab.planning.fault):
        background_tasks.create(tab.planning.choose(tab.planning.choices, "model"))


def _tab(identity: str | None, models: Mapping[str, Spelt]) -> _Tab:
    tab: _Tab | None = app.storage.tab.get("tab")
    if tab is None:
        tab = _Tab(identity, PlanDesk(models), MapDesk(models))
    elif tab.owner != identity:
        tab = _Tab(identity, tab.planning.duplicate(), tab.mapping.duplicate(), tab.screen)
    app.storage.tab["tab"] = tab
    return tab


def _forgetting(desk: Desk) -> Callable[[], None]:
    """What stops a desk from telling its present page, once that is gone. A reloaded page may have taken over."""
    watcher = desk.watcher

    def forget() -> None:
        if desk.watcher is watcher:
            desk.watcher = lambda: None

    return forget
