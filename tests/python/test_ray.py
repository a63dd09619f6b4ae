"""The Ray Serve deployment on a local cluster, with two replicas on the simulator."""

import json
import os
import signal
import socket
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import ray
from gpu_executor.serve import app
from ray import serve

DIGITS = Path(__file__).parents[2] / "examples/data/digits"
INPUT, EXPECTED = np.load(DIGITS / "input.npy"), np.load(DIGITS / "expected.npy")


@pytest.fixture(scope="module")
def served():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ray.init(address="local", num_cpus=4, num_gpus=0, include_dashboard=False, _node_ip_address="127.0.0.1")
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    yield serve.run(app({"weights": str(DIGITS / "model.safetensors"), "replicas": "2", "gpus": "0"})), port
    serve.shutdown()
    ray.shutdown()


def post(port, body):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}/", body.encode()) as answer:
            return answer.status, json.load(answer)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def test_rows_as_json(served):
    status, answer = post(served[1], json.dumps({"input": INPUT[:2].tolist()}))
    assert status == 200 and np.allclose(answer["output"], EXPECTED[:2], atol=1e-4)
    for body, words in [('{"input": [[1, 2]]}', "must have 64"), ("rows", "the body"), ('{"input": ["1"]}', "numbers")]:
        status, answer = post(served[1], body)
        assert status == 400 and words in answer["error"]


def replicas():
    actors = ray._private.state.actors().values()
    return {actor["Pid"] for actor in actors if "#Replica#" in actor["Name"] and actor["State"] == "ALIVE"}


def test_no_request_is_lost_when_a_replica_is_killed(served):
    before, answered = replicas(), []
    assert len(before) == 2

    def ask(row):
        try:
            return served[0].infer.remote(INPUT[row]).result(timeout_s=120)
        finally:
            answered.append(row)

    with ThreadPoolExecutor(16) as threads:
        answers = threads.map(ask, range(len(INPUT)))
        while len(answered) < 40:
            time.sleep(0.01)
        os.kill(min(before), signal.SIGKILL)
        assert len(answered) < len(INPUT) - 16, "the load was over"
        np.testing.assert_allclose(list(answers), EXPECTED, atol=1e-4)
    deadline = time.monotonic() + 120
    while len(replicas() - {min(before)}) < 2:
        assert time.monotonic() < deadline, "no new replica has come"
        time.sleep(0.5)
