import pytest
from hypothesis import HealthCheck, settings

import kiln

settings.register_profile(
    "kiln",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("kiln")


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not (kiln.gpu_count() and torch.cuda.is_available()):
        pytest.skip("no GPU")
    return request.param


@pytest.fixture(scope="session")
def cuda():
    torch = pytest.importorskip("torch")
    if not (kiln.gpu_count() and torch.cuda.is_available()):
        pytest.skip("no GPU")
    return "cuda"
