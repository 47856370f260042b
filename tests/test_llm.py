import json
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from servers import answers, eventually, free_port
from suremark import SuremarkError
from suremark.models import hub
from suremark_training.augmentation import llm as remedy
from suremark_training.augmentation.remedy import RareLevel

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RARE = ("The dye melts in the cup.", "Heat melts the red dye.")


@pytest.fixture
def need(text_item):
    def need(url, common=70, model="m", timeout=0.5, rare=RARE, reasoning=False):
        item = text_item(
            f"llm={{url: '{url}', model: '{model}', timeout: {timeout}, retries: 1}}", f"llm.reasoning={reasoning}"
        )
        texts = [*rare, *["It spreads."] * common]
        return RareLevel(
            item, "melting", 1, list(map(str, range(len(texts)))), texts, np.array([1, 1] + [0] * common), None
        )

    return need


@pytest.fixture
def scripted():
    """A server that gives the answers in `script` in turn, and keeps the requests."""
    script, requests = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append((self.path, self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            status, content = script.pop(0)
            if status is None:
                time.sleep(1)
                return
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": content}}]}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", script, requests
        server.shutdown()


def test_it_asks_until_the_ratio_is_ten_to_one_and_retries(need, scripted, monkeypatch):
    url, script, requests = scripted
    monkeypatch.setenv(remedy.KEY_VARIABLE, "key")
    first = (
        "Sure:\n1. It melts.\n2. It does not melt.\n3. The dye melts in the cup\n4. It melts in 5 minutes\n5. It melts!"
    )
    script += [(503, ""), (200, first), (None, ""), (200, "\n".join(f"- {word} melts" for word in "abcde"))]
    rows = remedy.llm(need(url), np.random.default_rng(0))
    assert [row.text for row in rows] == ["It melts.", "a melts", "b melts", "c melts", "d melts"]
    assert {frozenset(row.parents) for row in rows} == {frozenset("01")}
    path, headers, body = requests[0]
    assert (path, headers["Authorization"], body["model"]) == ("/v1/chat/completions", "Bearer key", "m")
    for part in ("Explain why dye", "Says, wrongly", "The dye melts in the cup.", "Heat melts the red dye."):
        assert part in body["messages"][0]["content"]


def test_the_users_openai_settings_and_proxy_are_not_used(need, scripted, monkeypatch):
    url, script, requests = scripted
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "theirs")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Other: theirs")
    for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, "http://127.0.0.1:9")
    script.append((200, "1. It melts."))
    assert len(remedy.llm(need(url, 30), np.random.default_rng(0))) == 1
    assert "theirs" not in str(requests[0][1]) and "Authorization" not in requests[0][1]


def test_a_reasoning_model_is_sent_nothing_that_it_refuses_and_its_thoughts_are_no_answers(need, scripted):
    url, script, requests = scripted
    replies = ["<think>\n1. a melts\n</think>\n1. b melts", "- c melts\n</think>- d melts", "<think>\n- e melts\n"]
    script += [(200, reply) for reply in (*replies, "- f melts")]
    rows = remedy.llm(need(url, 50, reasoning=True), np.random.default_rng(0))
    assert [row.text for row in rows] == ["b melts", "d melts", "f melts"]
    assert requests[0][2].keys() == {"model", "messages", "seed"}


def test_one_refused_request_is_passed_over(need, scripted):
    url, script, _ = scripted
    script += [(400, "filtered"), (200, "1. It melts.")]
    assert [row.text for row in remedy.llm(need(url, 30), np.random.default_rng(0))] == ["It melts."]


@pytest.mark.parametrize(
    ("status", "cause"),
    [(401, "HTTP 401"), (307, "HTTP 307"), (500, "no answer in 2 tries"), (429, "rate limit"), (400, "llm.reasoning")],
)
def test_a_failing_endpoint_is_named_without_its_reply_and_is_not_followed(need, scripted, status, cause):
    url, script, requests = scripted
    script += [(status, "private")] * 4
    with pytest.raises(SuremarkError, match=cause) as caught:
        remedy.llm(need(url), np.random.default_rng(0))
    assert "private" not in str(caught.value) and {path for path, _, _ in requests} == {"/v1/chat/completions"}


def test_against_a_real_model_server(need):
    model = str(hub.fetch(CHAT_MODEL).folder)
    port = free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--host=127.0.0.1", f"--port={port}"]
    # A small model echoes the prompt's comparative, and an answer with one that its examples lack is dropped.
    rare = ("The dye melts faster in hot water.", "More heat melts the red dye more quickly.")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with subprocess.Popen(command, env=offline) as server:
        try:
            eventually(lambda: answers(f"http://127.0.0.1:{port}/health"), 120)
            rows = remedy.llm(need(f"http://127.0.0.1:{port}/v1", 30, model, 120, rare), np.random.default_rng(0))
        finally:
            server.kill()
    assert len(rows) == 1 and rows[0].text
