"""The routes, and what every request passes through."""

import time
from functools import partial
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from transcribe.server.access import check_access
from transcribe.server.errors import ApiError, as_api_error
from transcribe.server.live import serve_live
from transcribe.server.service import ALIAS, Service
from transcribe.server.uploads import Uploads

PAGE = Path(__file__).with_name("page")
PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/recorder.js": ("recorder.js", "text/javascript"),
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; media-src blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def make_app(service: Service) -> Starlette:
    started = int(time.time())
    models = {
        name: {"id": name, "object": "model", "created": started, "owned_by": "local"} for name in (service.name, ALIAS)
    }

    async def list_models(_: Request) -> Response:
        return JSONResponse({"object": "list", "data": list(models.values())})

    async def show_model(request: Request) -> Response:
        if (name := request.path_params["name"]) not in models:
            raise ApiError(404, "there is no such model here", "model", "model_not_found")
        return JSONResponse(models[name])

    async def health(_: Request) -> Response:
        counts = {"requests": service.requests.taken, "live": service.streams.taken}
        return JSONResponse({"status": "ok", "device": service.model.plan.primary.name, **counts})

    async def page_file(request: Request) -> Response:
        name, media_type = PAGE_FILES[request.scope["path"]]
        return FileResponse(PAGE / name, media_type=media_type)

    routes = [
        Route("/v1/audio/transcriptions", Uploads(service, "transcribe"), methods=["POST"]),
        Route("/v1/audio/translations", Uploads(service, "translate"), methods=["POST"]),
        WebSocketRoute("/v1/audio/live", partial(serve_live, service)),
        Route("/v1/models", list_models),
        Route("/v1/models/{name:path}", show_model),
        Route("/health", health),
        *(Route(path, page_file) for path in PAGE_FILES),
    ]
    guard = Middleware(Guard, service.settings.api_key)
    handlers = {HTTPException: lambda _, error: as_api_error(error).response()}
    return Starlette(routes=routes, middleware=[guard], exception_handlers=handlers)


class Guard:
    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app, self._key = app, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal started
            started = True
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        try:
            if scope["type"] != "lifespan":
                check_access(HTTPConnection(scope), self._key)
            await self._app(scope, receive, send_with_headers)
        except Exception as error:
            if started:
                raise
            await as_api_error(error).response()(scope, receive, send_with_headers)
