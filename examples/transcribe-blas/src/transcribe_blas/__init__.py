"""ggml's BLAS backend, as a plugin."""

from transcribe.plugin import BackendOffer, Unavailable, compiled_backend, hookimpl


@hookimpl
def transcribe_backends() -> BackendOffer | Unavailable:
    return compiled_backend(__name__)
