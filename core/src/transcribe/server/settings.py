"""Where the server listens, and its limits."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000
    api_key: str | None = field(default=None, repr=False)
    max_upload_mb: float = 200
    max_minutes: float = 240
    idle_seconds: float = 30
    max_requests: int = 64
    max_live: int = 4
