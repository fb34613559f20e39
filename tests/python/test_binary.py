"""The binary operators against NumPy, SciPy, mpmath and PyTorch."""

import mpmath
import numpy as np
import pytest

import kiln

torch = pytest.importorskip("torch")
F = torch.nn.functional

FLOATS = [np.float32, np.float64]
INTEGERS = [np.uint8, np.int8, np.int16, np.int32, np.int64]


def run(name, a, b, device, **settings):
    a, b = torch.from_numpy(a).to(device), torch.from_numpy(b).to(device)
    return getattr(kiln.ops, name)(a, b, **settings).cpu().numpy()


def any_floats(dtype, count=20000):
    """Special values against each other, then any bit patterns, then numbers of one size."""
    info, random = np.finfo(dtype), np.random.default_rng(1)
    special = [0, info.smallest_subnormal, info.tiny, 0.1, 0.5, 1, 2, 3, 7, 41, info.max, np.inf, np.nan]
    grids = np.meshgrid(*[np.array(special + [-x for x in special], dtype)] * 2)
    operands = []
    for grid in grids:
        bits = random.integers(0, 256, count * info.bits // 8, np.uint8).view(dtype)
        modest = random.uniform(-10, 10, count).astype(dtype)
        operands.append(np.concatenate([grid.ravel(), bits[np.isfinite(bits)][: count // 2], modest]))
    return operands


def assert_same_bits(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)
    if got.dtype.kind == "f":
        number = ~np.isnan(got)
        np.testing.assert_array_equal(np.signbit(got[number]), np.signbit(expected[number]))


def ulps(got, exact):
    """`exact` holds mpmath's numbers."""
    spacings = np.spacing(np.abs(np.array(exact, float).astype(got.dtype)))
    errors = [
        abs(mpmath.mpf(float(x)) - y) / float(gap) for x, y, gap in zip(got, exact, spacings, strict=True)
    ]
    return np.array(errors, float)


NUMPY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div_floor": np.floor_divide,
    "remainder": np.remainder,
    "fmod": np.fmod,
}


@pytest.mark.parametrize("dtype", [np.float16, *FLOATS])
@pytest.mark.parametrize(("name", "peer"), (NUMPY | {"div": np.divide, "copysign": np.copysign}).items())
def test_exact_floats_have_numpys_bits(device, name, peer, dtype):
    a, b = any_floats(dtype)
    with np.errstate(all="ignore"):
        assert_same_bits(run(name, a, b, device), peer(a, b))


@pytest.mark.parametrize("dtype", [np.float16, *FLOATS])
def test_steps_and_scalings_have_numpys_bits(device, dtype):
    a, b = any_floats(dtype)
    reach = 3 * np.finfo(dtype).maxexp
    exponents = np.random.default_rng(2).integers(-reach, reach, a.size, np.int32)
    with np.errstate(all="ignore"):
        assert_same_bits(run("ldexp", a, exponents, device), np.ldexp(a, exponents))
        # NumPy's f16 differs from C, and from its other types, in the sign of nextafter(0, -0).
        assert_same_bits(run("nextafter", a, b, device), np.where(a == b, b, np.nextafter(a, b)))


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize(("name", "peer"), (NUMPY | {"gcd": np.gcd, "lcm": np.lcm}).items())
def test_integers_agree_with_numpy(device, name, peer, dtype):
    random, info = np.random.default_rng(3), np.iinfo(dtype)
    a, b = random.integers(info.min + 1, info.max, (2, 20000), dtype, endpoint=True)
    b >>= random.integers(0, info.bits, b.size, dtype)
    b[b == 0] = 1
    assert_same_bits(run(name, a, b, device), peer(a, b))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["xlogy", "xlog1py", "atan2", "hypot", "logaddexp", "logaddexp2"])
def test_special_values_agree_with_scipy(device, name, dtype):
    special = pytest.importorskip("scipy.special")
    peer = getattr(special, name, None) or getattr(np, {"atan2": "arctan2"}.get(name, name))
    a, b = any_floats(dtype)
    with np.errstate(all="ignore"):
        expected = peer(a.astype(float), b.astype(float)).astype(dtype)
    info = np.finfo(dtype)
    cancels = 4 * info.eps if name.startswith("logaddexp") else 0
    floor = cancels + 4 * info.smallest_subnormal
    # Infinity counts as the number after the largest, which a result may be an ulp beyond.
    got, expected = (np.clip(values, info.min, info.max) for values in (run(name, a, b, device), expected))
    np.testing.assert_allclose(got, expected, rtol=6 * info.eps, atol=floor)


MPMATH = {
    "xlogy": lambda a, b: a * mpmath.log(b),
    "xlog1py": lambda a, b: a * mpmath.log1p(b),
    "atan2": mpmath.atan2,
    "hypot": mpmath.hypot,
    "logaddexp": lambda a, b: max(a, b) + mpmath.log1p(mpmath.exp(-abs(a - b))),
    "logaddexp2": lambda a, b: max(a, b) + mpmath.log1p(2 ** -abs(a - b)) / mpmath.ln2,
    "mse": lambda a, b: (a - b) ** 2,
}


def exactly(function, a, b):
    with mpmath.workdps(40):
        return [function(mpmath.mpf(float(x)), mpmath.mpf(float(y))) for x, y in zip(a, b, strict=True)]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", MPMATH)
def test_bounds_hold_against_mpmath(device, name, dtype):
    random = np.random.default_rng(4)
    reach = np.repeat([2, np.finfo(dtype).maxexp // 2 - 1], 250)
    a, b = np.exp2(random.uniform(-reach, reach, (2, reach.size))).astype(dtype)
    assert ulps(run(name, a, b, device), exactly(MPMATH[name], a, b)).max() <= (3 if name == "mse" else 4)


def exact_zeta(x, q):
    """mpmath's own zeta has an absolute error bound, which is no use for tiny values."""
    terms = 30 + max(0, -int(q))
    with mpmath.workdps(40 + int(x)):
        w = q + terms
        total = mpmath.fsum((q + k) ** -x for k in range(terms)) + w ** (1 - x) / (x - 1) + w**-x / 2
        term = w ** (1 - x) / (x - 1)
        for j in range(1, 12):
            term *= (x + 2 * j - 3) * (x + 2 * j - 2) / (2 * j * (2 * j - 1) * w * w)
            total += mpmath.bernoulli(2 * j) * term
        return total


def zeta_arguments(kind, dtype, count=200):
    random = np.random.default_rng(5)
    whole = random.integers(2, 12, count).astype(float)
    x, q = {
        "usual": (random.uniform(1.1, 10.1, count), random.uniform(0.1, 10, count)),
        "near_pole": (1 + np.exp2(random.uniform(-22, 0, count)), np.exp2(random.uniform(-40, 100, count))),
        "steep": (random.uniform(10, 30, count), random.uniform(0.1, 16, count)),
        "negative": (whole, -random.uniform(0, 20, count)),
        "near_half": (2 * whole - 1, -9.5 + np.exp2(random.uniform(-19, -3, count))),
    }[kind]
    return x.astype(dtype), q.astype(dtype)


@pytest.mark.parametrize("kind", ["usual", "near_pole", "steep", "negative", "near_half"])
def test_zeta_against_mpmath_and_pytorch(device, kind):
    x, q = zeta_arguments(kind, np.float32)
    assert ulps(run("zeta", x, q, device), exactly(exact_zeta, x, q)).max() <= 4

    x, q = zeta_arguments(kind, np.float64)
    exact = exactly(exact_zeta, x, q)
    ours = ulps(run("zeta", x, q, device), exact)
    theirs = ulps(torch.special.zeta(torch.from_numpy(x), torch.from_numpy(q)).numpy(), exact)
    assert ours.max() <= min(8 if q.max() < 0 else 4, theirs.max())
    assert ours.mean() <= theirs.mean()


def test_zeta_agrees_with_mpmaths_and_scipys_own(device):
    x, q = zeta_arguments("usual", np.float64, 30)
    got = run("zeta", x, q, device)
    assert ulps(got, exactly(mpmath.zeta, x, q)).max() <= 4
    np.testing.assert_allclose(got, pytest.importorskip("scipy.special").zeta(x, q), rtol=1e-14)


PYTORCH = {
    "add": (torch.add, {"alpha": 0.75}),
    "sub": (torch.sub, {"alpha": -3}),
    "div": (torch.div, {"rounding_mode": "trunc"}),
    "heaviside": (torch.heaviside, {}),
    "xlogy": (torch.xlogy, {}),
    "xlog1py": (torch.special.xlog1py, {}),
    "mse_loss": (F.mse_loss, {}),
    "huber_loss": (F.huber_loss, {"delta": 0.5, "reduction": "none"}),
    "smooth_l1_loss": (F.smooth_l1_loss, {"beta": 2.0, "reduction": "sum"}),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("name", PYTORCH)
def test_agrees_with_pytorch(device, name, dtype):
    peer, settings = PYTORCH[name]
    random = torch.Generator().manual_seed(6)
    a = (4 * torch.randn(70, 130, generator=random)).round(decimals=1).to(device, dtype)
    b = (0.1 + 5 * torch.rand(130, 70, generator=random)).to(device, dtype).T
    working = torch.promote_types(dtype, torch.float32)  # PyTorch rounds some half results twice.
    expected = peer(a.to(working), b.to(working), **settings).to(dtype)
    torch.testing.assert_close(getattr(kiln.ops, name)(a, b, **settings), expected)


@pytest.mark.parametrize("name", ["xlogy", "xlog1py"])
def test_gradients_of_logarithms_agree_with_pytorch(device, name):
    a = torch.tensor([[0.0], [1.5], [-2.0]], device=device, requires_grad=True)
    b = torch.tensor([0.25, 1.0, 4.0], device=device, requires_grad=True)
    upstream = torch.arange(9.0, device=device).view(3, 3)
    expected = torch.autograd.grad(PYTORCH[name][0](a, b), (a, b), upstream)
    torch.testing.assert_close(torch.autograd.grad(getattr(kiln.ops, name)(a, b), (a, b), upstream), expected)


def test_quotients_of_every_width_are_exact(device):
    random, count = np.random.default_rng(2), 100000
    a, b = random.integers(-(2**63), 2**63, (2, count)) >> random.integers(0, 64, (2, count))
    b[(b == 0) | (b == -1)] = 1
    multiples = a - np.fmod(a, b)
    for dividends in (a, multiples, multiples - np.sign(a)):
        assert_same_bits(run("div_floor", dividends, b, device), dividends // b)
        assert_same_bits(run("fmod", dividends, b, device), np.fmod(dividends, b))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_layouts_of_many_tiles_agree_with_pytorch(device, dtype):
    random = torch.Generator().manual_seed(3)
    a, b = (100 * torch.rand(2, 2001, 2001, generator=random)).to(device, dtype)
    pairs = [(a, b), (a, b[:1]), (a[:, :131], b[:, :1]), (a[:, 1:], b[:, :-1]), (a, b.T)]
    for x, y in [*pairs, (a[:, :1001], b[:, ::2])]:
        expected = x * y
        assert torch.equal(kiln.ops.mul(x, y), expected)
        in_place = x.clone()
        assert torch.equal(kiln.ops.mul(in_place, y, out=in_place), expected)
