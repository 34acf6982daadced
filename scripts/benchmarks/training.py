"""Training speed against sbi and against torch-geometric, on the same data and cores."""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from sbi.inference import NPE
from sbi.neural_nets import posterior_nn
from sbi.utils import BoxUniform
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import MetaLayer, global_add_pool

import sbilens
from sbilens.embeddings.cnn import PaperCNN
from sbilens.embeddings.plain import Summaries
from sbilens.models.model import Model
from sbilens.runtime.files import to_json

WIDTH, DROPOUT, BATCH = 50, 0.005, 1000


def seconds_to_reach(model: Model, loss: float) -> float:
    """Training time until the validation loss is as low; infinite if it never is."""
    history = model.card.history
    times = np.cumsum([epoch["seconds"] for epoch in history])
    return min(times[[epoch["validation_loss"] <= loss for epoch in history]], default=np.inf)


def images(n: int) -> dict[str, float]:
    """Trainers, by an epoch of the same network; and recipes, by the time to sbi's best loss."""
    path = sbilens.simulate("images-des", "images.h5", n=n, domain="target", workers=1)
    data = sbilens.ImageData.read(path)
    low, high = torch.tensor(data.bounds).float().T
    network = posterior_nn("maf", embedding_net=Summaries(PaperCNN(1, 40)), z_score_x="structured")
    peer = NPE(BoxUniform(low, high), network, show_progress_bars=False)
    with contextlib.redirect_stdout(io.StringIO()):
        peer.append_simulations(torch.tensor(data.theta).float(), torch.tensor(data.images)).train()
    losses, epochs = peer.summary["validation_loss"], peer.summary["epoch_durations_sec"]
    best = int(np.argmin(losses))
    default = sbilens.train("images-des", source=path, output="model")
    paper = ["recipe=paper", "alignment=none", "epochs=5"]
    same = sbilens.train("images-des", source=path, output="model", overrides=paper)
    return {
        "rows": n,
        "sbi_epoch": np.median(epochs),
        "our_epoch": np.median([epoch["seconds"] for epoch in same.card.history]),
        "sbi_to_best": sum(epochs[: best + 1]),
        "default_to_same": seconds_to_reach(default, losses[best]),
    }


def layers(inputs: int, outputs: int) -> nn.Sequential:
    hidden = [
        nn.ReLU(),
        nn.Dropout(DROPOUT),
        nn.Linear(WIDTH, WIDTH),
        nn.ReLU(),
        nn.Dropout(DROPOUT),
    ]
    return nn.Sequential(nn.Linear(inputs, WIDTH), *hidden, nn.Linear(WIDTH, outputs))


class NodeUpdate(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.update = nn.Sequential(layers(2 * WIDTH, WIDTH), nn.LayerNorm(WIDTH))

    def forward(self, x: Tensor, edges: Tensor, _: None, u: Tensor, batch: Tensor) -> Tensor:
        return x + self.update(torch.cat([x, u[batch]], dim=1))


class GlobalUpdate(NodeUpdate):
    def __init__(self) -> None:
        super().__init__()
        self.message = nn.Sequential(layers(2 * WIDTH, WIDTH), nn.LayerNorm(WIDTH))

    def forward(self, x: Tensor, edges: Tensor, _: None, u: Tensor, batch: Tensor) -> Tensor:
        joint = torch.cat([x, u[batch]], dim=1)
        pooled = global_add_pool(self.message(joint), batch, len(u))
        return u + self.update(torch.cat([pooled, u], dim=1))


class DirectNetwork(nn.Module):
    """The paper's network as torch-geometric's documentation would have it written."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.context = (
            nn.Sequential(layers(8, WIDTH), nn.LayerNorm(WIDTH)),
            nn.Linear(2, WIDTH),
        )
        self.blocks = nn.ModuleList(MetaLayer(None, NodeUpdate(), GlobalUpdate()) for _ in range(5))
        self.galaxy, self.kappa = layers(WIDTH, 4), layers(WIDTH, 2)

    def forward(self, graphs: Batch) -> Tensor:
        x, u = self.first(graphs.x), self.context(graphs.counts)
        for block in self.blocks:
            x, _, u = block(x, torch.empty(2, 0, dtype=torch.long), None, u, graphs.batch)
        (kappa, kappa_log_var), (galaxy, galaxy_log_var) = (
            self.kappa(u).chunk(2, 1),
            self.galaxy(x).chunk(2, 1),
        )
        loss = nn.functional.gaussian_nll_loss
        return loss(kappa, graphs.y, kappa_log_var.exp()) + 0.1 * loss(
            galaxy, graphs.labels, galaxy_log_var.exp()
        )


def direct_rate(path: Path, rows: int) -> float:
    """Sightlines a second after a warm-up batch, with the noise drawn beforehand."""
    data, graphs = sbilens.SightlineData.read(path), []
    for row in range(rows + BATCH):
        own = data.observe([row], seed=0)
        x = np.column_stack([own.x / 30, own.y / 30, own.magnitudes.clip(max=30) - 25])
        counts = np.log1p([[len(x), np.sum(1 / np.hypot(own.x, own.y))]])
        arrays = {
            "x": x,
            "counts": counts,
            "y": data.theta[[row]],
            "labels": np.array([own.redshift, own.log_stellar_mass]).T,
        }
        graphs.append(
            Data(**{name: torch.tensor(values).float() for name, values in arrays.items()})
        )
    network = DirectNetwork()
    optimiser, times = torch.optim.Adam(network.parameters(), weight_decay=1e-4), []
    for batch in DataLoader(graphs, BATCH):
        optimiser.zero_grad()
        network(batch).backward()
        optimiser.step()
        times.append(time.perf_counter())
    return rows / (times[-1] - times[0])


def graphs(n: int) -> dict[str, float]:
    """Sightlines a second through the paper's network."""
    path = sbilens.simulate("kappa-lsst", "sightlines.h5", n=n, workers=1)
    rates = {"direct": direct_rate(path, 2 * BATCH)}
    for precision in ("auto", "single"):
        overrides = ["recipe=paper", "epochs=2", f"precision={precision}"]
        model = sbilens.train("kappa-lsst", source=path, output="model", overrides=overrides)
        rates[precision] = 0.9 * n / model.card.history[-1]["seconds"]
    return rates


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=4000, help="rows to train on")
    rows = parser.parse_args().n
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        print(to_json({"images": images(rows), "graphs": graphs(rows)}))
