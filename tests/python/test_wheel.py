"""The wheel, packed from the build that is being tested, works away from the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import pathlib, kiln, numpy
assert pathlib.Path.cwd() in pathlib.Path(kiln.__file__).resolve().parents
assert kiln.ops.asynchronous_complete_cumsum(numpy.arange(3)).tolist() == [0, 0, 1, 3]
pathlib.Path("mine.m4").write_text("OPTIMIZER(mine)\\nEACH(w)\\n    w -= g;\\nEND\\n")
assert kiln.find_optimizer("mine.m4").name == "mine"
"""


@pytest.mark.skipif("MAKELEVEL" not in os.environ, reason="only `make check-python` knows the build")
def test_wheel(tmp_path):
    pytest.importorskip("hatchling")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "wheel", *offline, "--wheel-dir", tmp_path, Path(__file__).parents[2]], check=True)
    (wheel,) = tmp_path.glob("kiln-*-cp311-abi3-*.whl")
    subprocess.run(
        [*pip, "install", *offline, "--target", site := tmp_path / "site packages", wheel], check=True
    )
    environment = os.environ | {"PYTHONPATH": str(site), "KILN_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, check=True)
    assert (site / "kiln/py.typed").exists()
    linked = subprocess.check_output(["ldd", site / "kiln/_native.abi3.so"], text=True)
    assert f"{site}/kiln/lib/libkiln" in linked
    assert not {"libtorch", "libc10", "libpython"} & set(re.findall(r"lib[a-z]+(?:10)?", linked))
