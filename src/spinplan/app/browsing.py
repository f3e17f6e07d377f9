"""A dialog to pick a file or a folder from those that the app may read."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from nicegui import ui

from spinplan.app.elements import button, column, heading, marked
from spinplan.app.folder import listing
from spinplan.base.errors import InputError


class Browser:
    """One dialog for all the fields of a screen."""

    def __init__(self) -> None:
        self._take: Callable[[str], object] = lambda _: None
        with ui.dialog() as self._dialog:
            self._card = marked(ui.card().classes("browser"), "browser")

    def ask(self, take: Callable[[str], object]) -> None:
        """Open it. `take` is given the path that is picked."""
        self._take = take
        self._show(".")
        self._dialog.open()

    def _show(self, folder: str) -> None:
        with self._card.clear():
            heading("The folder that the app was started in" if folder == "." else folder)
            with column("buttons"):
                button("Take this folder", partial(self._pick, folder), main=True)
                button("Up", partial(self._show, str(Path(folder).parent))).enabled = folder != "."
                button("Close", self._dialog.close)
            try:
                entries = listing(folder)
            except InputError as error:
                entries = []
                ui.label(str(error)).classes("fault")
            with ui.list().props("dense"):
                for path, is_folder in entries:
                    name = Path(path).name.encode(errors="replace").decode() + ("/" if is_folder else "")
                    ui.item(name, on_click=partial(self._show if is_folder else self._pick, path))

    def _pick(self, path: str) -> None:
        self._take(path)
        self._dialog.close()
