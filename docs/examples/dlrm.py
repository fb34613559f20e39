"""A small DLRM that predicts whether a user gives a film four stars or more.

python dlrm.py FOLDER, where FOLDER has MovieLens's ratings.csv and movies.csv
"""

import argparse
import csv
from pathlib import Path

import torch
from torch import Tensor, nn

from kiln.torch import TableBatchedEmbedding

DIM, BATCH = 16, 512
PADDING = -1


def read_columns(path: Path, *names: str) -> list[list[str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file)
        rows = [row for row in reader if any(row.values())]
    for name in names:
        if not rows or not all(row.get(name) for row in rows):
            raise SystemExit(f"{path} needs commas, a first line of column names, and a {name} in every row")
    return [[row[name].strip() for row in rows] for name in names]


def numbered(values: list[str]) -> dict[str, int]:
    return {value: number for number, value in enumerate(sorted(set(values)))}


def load(folder: Path) -> tuple[list[Tensor], Tensor, Tensor]:
    """Returns the ids of each feature as [ratings, longest bag], the dense inputs, and the labels."""
    users, films, stars, times = read_columns(
        folder / "ratings.csv", "userId", "movieId", "rating", "timestamp"
    )
    all_films, genre_lists = read_columns(folder / "movies.csv", "movieId", "genres")
    user_ids, film_ids, genre_ids = (
        numbered(users),
        numbered(films),
        numbered("|".join(genre_lists).split("|")),
    )
    genres = {
        film: [genre_ids[genre] for genre in names.split("|")]
        for film, names in zip(all_films, genre_lists, strict=True)
    }
    longest = max(map(len, genres.values()))
    features = [
        torch.tensor([[user_ids[user]] for user in users]),
        torch.tensor([[film_ids[film]] for film in films]),
        torch.tensor([(genres.get(film, []) + [PADDING] * longest)[:longest] for film in films]),
    ]
    when = torch.tensor([[float(time)] for time in times])
    return (
        features,
        (when - when.mean()) / when.std().clamp(min=1),
        torch.tensor([float(float(star) >= 4) for star in stars]),
    )


class DLRM(nn.Module):
    def __init__(self, rows: list[int]) -> None:
        super().__init__()
        self.sparse = TableBatchedEmbedding(
            [(count, DIM) for count in rows], pooling="mean", optimizer="rowwise_adagrad", lr=0.05
        )
        self.bottom = nn.Sequential(nn.Linear(1, DIM), nn.ReLU(), nn.Linear(DIM, DIM))
        vectors = 1 + len(rows)
        self.top = nn.Sequential(nn.Linear(DIM + vectors**2, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, features: list[Tensor], dense: Tensor) -> Tensor:
        lengths = torch.cat([ids.new_full((len(ids),), ids.size(1)) for ids in features])
        offsets = nn.functional.pad(lengths.cumsum(0), (1, 0))
        pooled = self.sparse(torch.cat([ids.flatten() for ids in features]), offsets)
        bottom = self.bottom(dense)
        vectors = torch.cat([bottom, pooled], 1).view(len(dense), -1, DIM)
        return self.top(torch.cat([bottom, (vectors @ vectors.mT).flatten(1)], 1)).squeeze(1)


def area_under_curve(scores: Tensor, labels: Tensor) -> float:
    ordered = labels[scores.argsort()]
    return float(((1 - ordered).cumsum(0) * ordered).sum() / (ordered.sum() * (1 - ordered).sum()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    features, dense, labels = load(arguments.folder)
    features, dense, labels = (
        [ids.to(arguments.device) for ids in features],
        dense.to(arguments.device),
        labels.to(arguments.device),
    )
    held_out, training = torch.randperm(len(labels)).tensor_split([len(labels) // 10])

    model = DLRM([int(ids.max()) + 1 for ids in features]).to(arguments.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)  # for the dense layers
    for epoch in range(1, arguments.epochs + 1):
        for batch in training[torch.randperm(len(training))].split(BATCH):
            scores = model([ids[batch] for ids in features], dense[batch])
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(
                scores, labels[batch]
            ).backward()  # updates the tables
            optimizer.step()
        model.sparse.check()
        with torch.no_grad():
            scores = model([ids[held_out] for ids in features], dense[held_out])
        print(f"epoch {epoch}: held-out AUC {area_under_curve(scores, labels[held_out]):.3f}")


if __name__ == "__main__":
    main()
