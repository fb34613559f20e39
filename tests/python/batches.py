"""Batches, and the same lookups in plain PyTorch."""

import pytest

torch = pytest.importorskip("torch")

from kiln.torch import TableBatchedEmbedding  # noqa: E402

TABLES = [(50, 8), (7, 4), (300, 12)]


def make(tables=TABLES, **options):
    """Equal arguments give equal weights, on any device."""
    module = TableBatchedEmbedding(tables, **options)
    generator = torch.Generator().manual_seed(0)
    for table in module.weights():
        table.copy_(torch.randn(table.shape, generator=generator))
    return module


def draw_batch(seed, device="cpu", rows=tuple(rows for rows, _ in TABLES), samples=6, longest=4):
    """`rows` is by feature, and `samples` may be too."""
    generator = torch.Generator().manual_seed(seed)
    samples = [samples] * len(rows) if isinstance(samples, int) else samples
    lengths = [torch.randint(longest + 1, (count,), generator=generator) for count in samples]
    ids = [
        torch.randint(high, (int(n.sum()),), generator=generator)
        for high, n in zip(rows, lengths, strict=True)
    ]
    offsets = torch.cat([torch.zeros(1, dtype=torch.int64), torch.cat(lengths).cumsum(0)])
    return torch.cat(ids).to(device), offsets.to(device)


def loss_of(output):
    """Gives every element a gradient of its own."""
    factors = torch.arange(output.numel(), device=output.device).view(output.shape).sin()
    return (output * factors).sum() + output.square().sum() / 8


def train(module, seeds, device="cpu"):
    for seed in seeds:
        loss_of(module(*draw_batch(seed, device))).backward()
    return module


def snapshot(module):
    return {key: value.cpu().clone() for key, value in module.state_dict().items()}


def assert_same(a, b):
    """Modules or snapshots, bit for bit."""
    a, b = (x if isinstance(x, dict) else snapshot(x) for x in (a, b))
    torch.testing.assert_close(a, b, rtol=0, atol=0)


def assert_close(a, b):
    torch.testing.assert_close(a, b, rtol=1e-4, atol=1e-5, check_device=False, check_dtype=False)


class Reference(torch.nn.Module):
    """nn.EmbeddingBag in double precision, starting from a module's weights."""

    def __init__(self, module, features=None, mode="sum"):
        super().__init__()
        self.bags = torch.nn.ModuleList(
            torch.nn.EmbeddingBag.from_pretrained(
                table.to("cpu", torch.float64), freeze=False, mode="sum", include_last_offset=True
            )
            for table in module.weights()
        )
        self.features, self.mode = features or range(len(self.bags)), mode

    def pooled(self, feature, ids, offsets, weights=None):
        start, end = int(offsets[0]), int(offsets[-1])
        factors = None if weights is None else weights[start:end].double().cpu()
        total = self.bags[self.features[feature]](ids[start:end].cpu(), offsets.cpu() - start, factors)
        return total / offsets.cpu().diff().clamp(min=1)[:, None] if self.mode == "mean" else total

    def forward(self, ids, offsets, weights=None):
        n = (len(offsets) - 1) // len(self.features)
        return torch.cat(
            [
                self.pooled(f, ids, offsets[f * n : (f + 1) * n + 1], weights)
                for f in range(len(self.features))
            ],
            1,
        )

    def weights(self):
        return [bag.weight.detach() for bag in self.bags]

    def descend(self, lr):
        torch.optim.SGD(self.parameters(), lr).step()
        self.zero_grad()
