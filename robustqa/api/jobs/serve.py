"""Serving a model over HTTP."""

import ipaddress
import logging
import os
import socket
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from robustqa.api import job, resolve
from robustqa.api.predictors import open_predictor, require_model
from robustqa.api.settings import InferenceSettings, ModelName
from robustqa.errors import InputError, missing_extra, reported_as

log = logging.getLogger(__name__)


class ServeSettings(InferenceSettings):
    run: ModelName = ""
    """A run folder, a checkpoint, an export or a hub name (default: --model)."""
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    """The address to listen on. There is no password, so 0.0.0.0 lets in all who can reach this machine."""
    port: Annotated[int, Field(ge=0, lt=2**16)] = 8000
    """The port, or 0 for any that is free."""
    max_bytes: PositiveInt = 2**20
    """A larger body gets the status 413."""
    max_queue: PositiveInt = 256
    """Inputs that may wait. A request that finds no room gets the status 429."""
    dataset: str | None = None
    """Use this dataset's head, in a model trained in multi mode."""

    stages = ("predict",)


@job()
def serve(run: str | os.PathLike[str] | None = None, **flags: Any) -> None:
    """Answer JSON requests, and show a page to try the model on, until Ctrl-C or SIGTERM."""
    if run and flags.get("model"):
        raise InputError("give RUN or --model, not both")
    settings = resolve(ServeSettings, flags | ({"model": run} if run else {}))
    if missing := missing_extra("fastapi", "uvicorn"):
        raise InputError(missing)
    require_model(settings)
    with reported_as(lambda cause: f"cannot listen on {settings.host}, port {settings.port}: {cause}"):
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family)
    with listener:
        import uvicorn

        from robustqa.api.serving.app import build_app

        # Accepted connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = listener.getsockname()[:2]
        host = f"[{address}]" if family == socket.AF_INET6 else address
        names = [host, settings.host, "localhost"] if ipaddress.ip_address(address).is_loopback else None
        app = build_app(open_predictor(settings, settings.dataset), settings.max_bytes, settings.max_queue, names)
        log.info("Serving %s at http://%s:%d", settings.model, host, port)
        with suppress(KeyboardInterrupt):  # uvicorn raises its signal again, once the last request has its reply
            uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
