"""The routes."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from fastapi import FastAPI
from fastapi import Request as HttpRequest
from fastapi.responses import HTMLResponse, JSONResponse, Response
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect

from robustqa.api.serving.batching import Batcher, Busy
from robustqa.api.serving.shapes import EXAMPLES, Parameters, Request, reply
from robustqa.data import Layout, table_of_python
from robustqa.errors import InputError, describe
from robustqa.runtime.exported import Exported
from robustqa.runtime.predicting import Predictor, with_outputs
from robustqa.tasks.registry import TASKS

_FAULTS = {400: "Not JSON", 413: "Too large", 422: "Not a request of this task", 429: "The queue is full"}


def build_app(predictor: Predictor, max_bytes: int, max_queue: int, hosts: Sequence[str] | None = None) -> FastAPI:
    """`hosts` are the only names that it answers to, so that no other site can pass for it in a browser."""
    task, spec, layout = predictor.task, TASKS[predictor.task.name], Layout()

    def work(items: list[tuple[Any, int | None]]) -> list[Any]:
        task.review(examples := [example for example, _ in items])
        pairs = zip(with_outputs(predictor, examples), items, strict=True)
        return [reply(task, *pair, top_k) for pair, (_, top_k) in pairs]

    # While one batch of an export is in the network, another is cut or decoded.
    batcher = Batcher(work, max_queue, 2 if isinstance(predictor, Exported) else 1)
    page = (files(__package__) / "page.html").read_text(encoding="utf-8")
    app = FastAPI(title=f"robustqa: {task.name}", version=version("robustqa"), redoc_url=None)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    schema = {"type": "object", "required": ["inputs"], "properties": {"parameters": Parameters.model_json_schema()}}
    schema["properties"]["inputs"] = {"description": "One input, or a list of them"}  # type: ignore[index]
    body = {"content": {"application/json": {"schema": schema, "example": {"inputs": EXAMPLES[task.name]}}}}

    @app.exception_handler(HTTPException)
    async def fault(_: HttpRequest, error: HTTPException) -> Response:
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    @app.post(
        "/",
        openapi_extra={"requestBody": body},
        responses={code: {"description": text} for code, text in _FAULTS.items()},
    )
    async def predict(http: HttpRequest) -> Response:
        request = await _read(http, max_bytes)
        if len(rows := request.rows) > max_queue:
            raise HTTPException(413, f"inputs: {len(rows)} are over the limit of {max_queue}")
        try:
            examples = list(spec.stream(table_of_python(rows), layout, "ignored"))
            found = await batcher([(each, request.parameters and request.parameters.top_k) for each in examples])
        except InputError as error:
            raise HTTPException(422, f"inputs: {error}") from None
        except Busy:
            raise HTTPException(429, f"the queue of {max_queue} inputs is full", {"Retry-After": "1"}) from None
        # Text classification nests even one input's labels.
        return JSONResponse(found if isinstance(request.inputs, list) or task.name == "classification" else found[0])

    @app.get("/health")
    async def health() -> dict[str, str | int]:
        return {"status": "ok", "task": task.name, "waiting": batcher.waiting}

    @app.get("/", include_in_schema=False)
    async def root() -> Response:
        script = page.partition("<script>")[2].partition("</script>")[0]
        allowed = f"script-src 'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
        policy = f"default-src 'none'; {allowed}; style-src 'unsafe-inline'; connect-src 'self'"
        return HTMLResponse(page.replace("TASK", task.name, 1), headers={"Content-Security-Policy": policy})

    return app


async def _read(http: HttpRequest, max_bytes: int) -> Request:
    """Whatever its content type: `curl -d` calls JSON a form."""
    content = bytearray()
    try:
        async for part in http.stream():
            content += part
            if len(content) > max_bytes:
                raise HTTPException(413, f"the body is over the limit of {max_bytes} bytes")
        return Request.model_validate_json(content)
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    except ValidationError as error:
        raise HTTPException(400 if error.errors()[0]["type"] == "json_invalid" else 422, describe(error)) from None
