"""A server on loopback, under 32 clients that share its cores."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from benchmarks.harness import timed
from robustqa.runtime.exported import Exported

CLIENTS, _PARTS = 32, 4


def under_load(export: Path, rows: Sequence[dict[str, str]]) -> dict[str, Any]:
    """One row a request. Each part is also predicted as one batch, while the server waits."""
    model, statuses = Exported(export), list[int]()
    with subprocess.Popen(
        [sys.executable, "-m", "robustqa", "serve", export, "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stderr
            port = int(re.findall(r":(\d+)$", server.stderr.readline())[0])

            def client(bodies: Any) -> None:
                connection = HTTPConnection("127.0.0.1", port)
                for body in bodies:
                    connection.request("POST", "/", body)
                    (response := connection.getresponse()).read()
                    statuses.append(response.status)

            served, batched, memory = 0.0, 0.0, []
            for part in (rows[at::_PARTS] for at in range(_PARTS)):
                bodies = iter([json.dumps({"inputs": row, "parameters": {"top_k": 1}}).encode() for row in part])
                started = time.perf_counter()
                with ThreadPoolExecutor(CLIENTS) as clients:
                    list(clients.map(client, [bodies] * CLIENTS))
                served += time.perf_counter() - started
                batched += timed(list, model.predict(part))[0]
                status = Path(f"/proc/{server.pid}/status").read_text()
                memory.append(round(int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * 1024 / 1e6))
        finally:
            server.terminate()
    return {
        "requests": len(statuses),
        "errors": sum(status != 200 for status in statuses),
        "requests a second": len(rows) / served,
        "share of the batch rate": batched / served,
        "MB after each quarter": memory,
    }
