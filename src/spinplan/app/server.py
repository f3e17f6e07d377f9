"""`spinplan app`: one warm process behind a page on this machine."""

import secrets
import socket
import webbrowser
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import uvicorn
from fastapi import FastAPI, HTTPException, Response
from nicegui import app, ui

from spinplan.app.calls import Spelt, offered_models
from spinplan.app.guard import HOST, Guard
from spinplan.app.jobs import STOPPING
from spinplan.app.mapping import VIEWERS
from spinplan.app.page import build_page
from spinplan.base.errors import InputError
from spinplan.report.document import filled
from spinplan.report.viewer import Viewer

#: The seconds for which a page that has lost its connection, as a laptop's does in sleep, keeps its place.
_RECONNECT = 30
#: The seconds that a page may take to be built. A fit in another tab can keep every core busy.
_PATIENCE = 120


def serve(models: Sequence[str], port: int, browser: bool) -> None:
    """Serve the app from the working folder until it is interrupted. Its address goes to standard output.

    Args:
        models: The user's own, each as file.py:function.
        port: Where to listen; 0 takes any that is free.
        browser: Also open the address.
    """
    _add_routes(offered_models(models))
    try:
        listening = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} cannot be used ({error}). Give `port` another, or 0 for any.") from error
    token = secrets.token_urlsafe(24)
    outer = FastAPI(openapi_url=None)
    ui.run_with(
        outer,
        mount_path=f"/{token}",
        title="spinplan",
        favicon="🧲",
        language="en-US",
        tailwind=False,
        reconnect_timeout=_RECONNECT,
        gzip_middleware_factory=None,  # Nothing leaves the machine, so compressing would only take time.
        show_welcome_message=False,
    )
    guard = Guard(outer, listening.getsockname()[1], token)
    app.on_shutdown(STOPPING.set)
    print(guard.address, flush=True)
    if browser:
        webbrowser.open(guard.address)
    with listening:
        uvicorn.Server(uvicorn.Config(guard, log_level="warning", proxy_headers=False)).run([listening])


def _add_routes(models: Mapping[str, Spelt]) -> None:
    @ui.page("/", response_timeout=_PATIENCE)
    async def page() -> None:
        await build_page(models)

    @app.get("/viewer.js")
    def script() -> Response:
        return Response(filled("viewer.js") + "\nexport { Viewer };", media_type="text/javascript")

    @app.get("/viewer/{key}")
    def description(key: str) -> dict[str, Any]:
        viewer = _viewer(key)
        return {"markup": filled("viewer.html"), "description": viewer.description(range(viewer.layout.shape[0]))}

    @app.get("/viewer/{key}/{index}")
    def pictures(key: str, index: int) -> dict[str, Any]:
        return _viewer(key, index).pictures(index)

    @app.get("/viewer/{key}/{index}/{pixel}")
    def numbers(key: str, index: int, pixel: int) -> dict[str, Any]:
        viewer = _viewer(key, index)
        voxels = viewer.layout.voxels(index).ravel()
        is_voxel = 0 <= pixel < len(voxels) and voxels[pixel] >= 0
        return viewer.numbers(index, np.array([pixel] if is_voxel else [], int))


def _viewer(key: str, index: int = 0) -> Viewer:
    viewer = VIEWERS.get(key)
    if viewer is None or not 0 <= index < viewer.layout.shape[0]:
        raise HTTPException(404, "These maps are no longer open.")
    return viewer
