"""Two gloo ranks on loopback. One program runs all their cases, since importing TorchRec takes seconds."""

import importlib.util
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torchrec"), reason="TorchRec is not installed")

HERE = Path(__file__).parent
LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}


def test_two_ranks(tmp_path):
    ranks = [
        subprocess.Popen([sys.executable, HERE / "torchrec_ranks.py", str(rank), tmp_path], env=LOOPBACK)
        for rank in range(2)
    ]
    try:
        assert [rank.wait(600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for rank in range(2):
        errors = json.loads((tmp_path / f"{rank}.json").read_text())
        assert errors
        if failures := [f"---- rank {rank}, {name}\n{error}" for name, error in errors.items() if error]:
            pytest.fail("\n".join(failures), pytrace=False)


def test_torchrun_example(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    command = [*torchrun, HERE.parents[1] / "docs/examples/torchrec_train.py", "--device=cpu", tmp_path]
    output = subprocess.run(
        command, env=LOOPBACK, check=True, stdout=subprocess.PIPE, text=True, timeout=600
    ).stdout
    losses = [float(line.split()[-1]) for line in output.splitlines() if line.startswith("step")]
    assert losses[-1] < losses[0] / 2
    assert (tmp_path / ".metadata").exists()
