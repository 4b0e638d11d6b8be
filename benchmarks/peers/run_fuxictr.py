"""DIN from FuxiCTR's layers with sparse embeddings, in the peers' environment: `speed ARRAYS`."""

import itertools
import json
import sys

import numpy as np
import torch
from fuxictr.pytorch.layers import DIN_Attention, MLP_Block

from benchmarks.peers.timing import (
    ATTENTION,
    BATCH,
    CANDIDATES,
    READY_BATCHES,
    median_milliseconds,
    rows_per_second,
    the_faster,
)

EMBEDDING = 16
Batch = dict[str, torch.Tensor]


class Din(torch.nn.Module):
    def __init__(self, rows: dict[str, int], described: list[str]) -> None:
        super().__init__()
        self.described, width = described, EMBEDDING * len(described)
        self.tables = torch.nn.ModuleDict(
            {name: torch.nn.Embedding(size, EMBEDDING, sparse=True) for name, size in rows.items()}
        )
        self.attention = DIN_Attention(width, list(ATTENTION), "Dice")
        self.mlp = MLP_Block(EMBEDDING * len(rows) + width, [200, 80], output_dim=1)

    def forward(self, batch: Batch) -> torch.Tensor:
        fields = {name: table(batch[f"field/{name}"]) for name, table in self.tables.items()}
        query = torch.cat([fields[name] for name in self.described], -1)
        events = torch.cat([self.tables[n](batch[f"history/{n}"]) for n in self.described], -1)
        interest = self.attention(query, events, batch["history/item"] > 0)
        return self.mlp(torch.cat([*fields.values(), interest], -1))[:, 0]


def speed(arrays: dict[str, np.ndarray], device: str = "cpu") -> dict[str, float]:
    return the_faster(lambda compiled: _speed(dict(arrays), device, compiled))


def _speed(arrays: dict[str, np.ndarray], device: str, compiled: bool) -> dict[str, float]:
    del arrays["kind"]
    rows = {key[5:]: int(arrays.pop(key)) for key in list(arrays) if key.startswith("rows/")}
    model = Din(rows, [key[8:] for key in arrays if key.startswith("history/")]).to(device)
    if compiled:  # the compiler takes no sparse embedding, so the layers above them
        model.attention.compile()
        model.mlp.compile()
    optimizer = torch.optim.Adagrad(model.parameters(), 0.05)
    order = np.random.default_rng(0).permutation(len(arrays["label"]))
    ready = [
        {name: torch.from_numpy(values[chosen]).to(device) for name, values in arrays.items()}
        for chosen in order[: READY_BATCHES * BATCH].reshape(-1, BATCH)
    ]
    batches = itertools.cycle(ready)

    def step() -> None:
        batch = next(batches)
        optimizer.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(model(batch), batch["label"])
        loss.backward()
        optimizer.step()
        loss.item()  # waits for a GPU

    result = {"rows_per_second": rows_per_second(step)}
    request = {name: values[:CANDIDATES] for name, values in ready[0].items()}
    model.eval()
    with torch.inference_mode():
        return result | {"ranking_ms": median_milliseconds(lambda: model(request), 100)}


if __name__ == "__main__":
    print(json.dumps(speed(dict(np.load(sys.argv[2])))))
