"""`spinplan app`."""

from typing import Annotated

from spinplan.base.errors import import_extra
from spinplan.cli.options import option


def app(
    *models: Annotated[str, option("Your own models to offer as well, each as file.py:function.")],
    port: Annotated[int, option("The port on 127.0.0.1. By default, and for 0, any that is free.")] = 0,
    browser: Annotated[bool, option("Open the page in a browser.", negative="--no-browser")] = True,
) -> None:
    """Plan scans and look through maps in a local page. It reads and writes only under the working folder."""
    import_extra("nicegui", "app")
    from spinplan.app.server import serve

    serve(models, port, browser)
