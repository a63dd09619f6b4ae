"""`huggingface_hub` and `gpu-llama` read each other's caches. GPU_LLAMA names the program."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

TINY = Path(__file__).parents[2] / "examples/data/llama/tiny"
EXPECTED = json.loads((TINY / "expected.json").read_text())


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path = TINY / self.path.rsplit("/", 1)[1]
        body = path.read_bytes() if path.is_file() else b""
        self.send_response(200 if body else 404)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def run(tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever).start()
    settings = {
        "HF_HOME": str(tmp_path),
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "NO_PROXY": "127.0.0.1",
    }
    own = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}

    def run(command, offline):
        return subprocess.check_output(command, env=own | settings | {"HF_HUB_OFFLINE": str(offline)}, text=True)

    yield run
    server.shutdown()


def chat_tokens(run, offline):
    options = [
        "--backend=sim",
        "--model=own/tiny",
        "--chat",
        "--json",
        "--max-tokens=1",
        "--prompt",
        EXPECTED["prompt"],
    ]
    return json.loads(run([os.environ["GPU_LLAMA"], *options], offline))["prompt_tokens"]


def cached_by_python(run, offline):
    names = [path.name for path in TINY.iterdir() if path.name != "expected.json"]
    code = f"import huggingface_hub as h; [print(h.hf_hub_download('own/tiny', name)) for name in {names}]"
    paths = [Path(line) for line in run([sys.executable, "-c", code], offline).splitlines()]
    assert [path.read_bytes() for path in paths] == [(TINY / name).read_bytes() for name in names]


def test_pythons_cache_works_offline(run):
    cached_by_python(run, offline=False)
    assert chat_tokens(run, offline=True) == EXPECTED["chat_tokens"]


def test_our_cache_works_in_python(run):
    assert chat_tokens(run, offline=False) == EXPECTED["chat_tokens"]
    cached_by_python(run, offline=True)
    run([sys.executable, "-c", "import huggingface_hub as h; assert not h.scan_cache_dir().warnings"], offline=True)
