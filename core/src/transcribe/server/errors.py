"""Failures in the shape that OpenAI gives them."""

import logging
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from transcribe.errors import AudioError, OptionError

logger = logging.getLogger(__name__)

TYPES = {429: "rate_limit_error", 500: "server_error", 503: "server_error"}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 408: {"Connection": "close"}}


class ApiError(Exception):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = TYPES.get(status, "invalid_request_error")
        self.body: dict[str, Any] = {"error": {"message": message, "type": kind, "param": param, "code": code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body, self.status, HEADERS.get(self.status))


def as_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case HTTPException():
            return ApiError(error.status_code, error.detail)
        case AudioError():
            return ApiError(400, str(error), "file", "invalid_audio")
        case OptionError():
            return ApiError(400, str(error), code="invalid_value")
    logger.error("a request failed: %s: %s", type(error).__name__, error)
    return ApiError(500, "the server failed. Its log has the cause.")
