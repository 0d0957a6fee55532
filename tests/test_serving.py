"""The server, through a test client, and once as a real process on loopback."""

import asyncio
import json
import re
import signal
import socket
import subprocess
import sys
import threading
from http.client import HTTPConnection

import pytest
from fastapi.testclient import TestClient
from huggingface_hub import QuestionAnsweringOutputElement, TextClassificationOutputElement

from robustqa import Classifier, Extractor, Reader
from robustqa.api.predictors import Loaded
from robustqa.api.serving.app import build_app
from robustqa.api.serving.batching import Batcher, Busy
from tests.tiny import labelled_texts, orders

ASKED = {"question": "Where?", "context": "Lena sings in Ghent"}


def client_of(model):
    return TestClient(build_app(Loaded(model._learner), 2000, 4, ["testserver"]))


@pytest.fixture(scope="module")
def reader(qa_model):
    return Reader.from_pretrained(qa_model, precision="fp32")


def test_a_reader_answers_in_the_shape_of_question_answering(reader):
    client, spans = client_of(reader), reader.answers(**ASKED, top_k=2)
    best = QuestionAnsweringOutputElement.parse_obj(client.post("/", content=json.dumps({"inputs": ASKED})).content)
    assert (best.answer, best.start, best.score) == (spans[0].text, spans[0].start, pytest.approx(spans[0].score))
    found = client.post("/", json={"inputs": [ASKED] * 2, "parameters": {"top_k": 2}}).json()
    assert [[own["answer"] for own in each] for each in found] == [[span.text for span in spans]] * 2
    assert client.post("/", json={"inputs": []}).json() == []


def test_labels_and_fields_have_the_shapes_of_text_and_token_classification(plain_model):
    texts, labels = labelled_texts(4)
    classifier = Classifier(plain_model, solver="ridge", precision="fp32").fit(texts, labels)
    (found,) = TextClassificationOutputElement.parse_obj_as_list(
        client_of(classifier).post("/", json={"inputs": texts[0]}).content
    )
    assert found[0].label == classifier.predict(texts[:1])[0] and sum(own.score for own in found) == pytest.approx(1)
    extractor, text = Extractor.from_pretrained(plain_model, precision="fp32").fit(orders(12)), orders(1, 1)[0]["text"]
    found = client_of(extractor).post("/", json={"inputs": text}).json()
    wanted = {(name, span.text) for name, spans in extractor.predict([text])[0].items() for span in spans}
    assert wanted and {(own["entity_group"], text[own["start"] : own["end"]]) for own in found} == wanted


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"inputs": ', 400, "line 1 column 11"),
        (b"\xff", 400, "Invalid JSON"),
        ('{"inputs": "\\ud800"}', 400, "Invalid JSON"),
        ("[]", 422, "object"),
        ("{}", 422, "inputs"),
        ('{"inputs": 3}', 422, "not a int"),
        ('{"inputs": {"question": "Who?"}}', 422, "context"),
        ('{"inputs": {"question": " ", "context": "a"}}', 422, "blank"),
        (json.dumps({"inputs": ASKED, "parameters": {"top_k": 0}}), 422, "top_k"),
        (json.dumps({"inputs": [ASKED] * 5}), 413, "limit of 4"),
        (" " * 2001, 413, "2000 bytes"),
    ],
    ids=lambda own: str(own)[:20],
)
def test_a_bad_request_gets_its_cause(reader, body, status, cause):
    response = client_of(reader).post("/", content=body)
    assert response.status_code == status and cause in response.json()["error"]


def test_the_page_loads_nothing_and_other_hosts_are_refused(reader):
    client = client_of(reader)
    page = client.get("/")
    assert "default-src 'none'" in page.headers["content-security-policy"] and 'data-task="qa"' in page.text
    assert not re.search(r"://|innerHTML|\bsrc=", page.text)
    assert client.get("/health").json() == {"status": "ok", "task": "qa", "waiting": 0}
    assert "429" in client.get("/openapi.json").json()["paths"]["/"]["post"]["responses"]
    assert client.get("/health", headers={"host": "elsewhere"}).status_code == 400


def test_waiting_requests_go_together_and_a_full_queue_refuses():
    batches, go = [], threading.Event()

    def work(items):
        batches.append(items)
        go.wait(30)
        return [1 / item for item in items]

    async def scenario():
        batcher = Batcher(work, 3)
        first = asyncio.create_task(batcher([1]))
        while not batches:
            await asyncio.sleep(0.001)
        others = [asyncio.create_task(batcher(items)) for items in ([2, 4], [5])]
        await asyncio.sleep(0)
        with pytest.raises(Busy):
            await batcher([9])
        go.set()
        assert await asyncio.gather(first, *others) == [[1], [0.5, 0.25], [0.2]]
        with pytest.raises(ZeroDivisionError):
            await batcher([0])
        assert await batcher([1]) == [1]

    asyncio.run(scenario())
    assert batches[:2] == [[1], [2, 4, 5]]


def test_a_second_worker_passes_one_that_is_busy():
    go = threading.Event()

    async def scenario():
        batcher = Batcher(lambda items: [item == "quick" or go.wait(10) for item in items], 3, workers=2)
        slow = asyncio.create_task(batcher(["slow"]))
        await asyncio.sleep(0.01)
        assert await batcher(["quick"]) == [True]
        go.set()
        assert await slow == [True]

    asyncio.run(scenario())


def test_sigterm_lets_a_request_finish(qa_model):
    command = [sys.executable, "-m", "robustqa", "serve", qa_model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(
                re.search(r"http://127\.0\.0\.1:(\d+)", next(line for line in server.stderr if "Serving" in line))[1]
            )
            body, slow, other = (
                json.dumps({"inputs": ASKED}).encode(),
                *(HTTPConnection("127.0.0.1", port) for _ in "ab"),
            )
            slow.request("POST", "/", body[:5], {"Content-Length": len(body)})
            other.request("GET", "/health")
            assert other.getresponse().read()
            server.send_signal(signal.SIGTERM)
            assert other.sock.recv(1) == b""  # idle connections close as the shutdown begins
            slow.send(body[5:])
            assert json.load(slow.getresponse())["answer"] in ASKED["context"]
            assert server.wait(30) == 0
        finally:
            server.kill()


def test_a_port_in_use_is_refused_in_one_line(cli, qa_model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", qa_model, "--port", taken.getsockname()[1])
    assert result.code == 2 and result.err.count("\n") == 1 and "cannot listen" in result.err
