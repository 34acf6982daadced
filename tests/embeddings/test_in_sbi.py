import numpy as np
import torch
from sbi.inference import NPE
from sbi.neural_nets import MDNConfig
from sbi.utils import BoxUniform

import sbilens
from sbilens.embeddings.cnn import ResidualCNN
from sbilens.embeddings.plain import Summaries


def test_sbis_own_npe_trains_our_network_on_our_images(source_images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # NPE leaves its logs behind
    torch.manual_seed(0)
    data = sbilens.ImageData.read(source_images)
    x, theta = torch.tensor(data.images), torch.tensor(data.theta[:, :1]).float()
    network = ResidualCNN(1, 40, width=8)
    network.fit_scales(x[:500])
    density = MDNConfig(embedding_net=Summaries(network), z_score_condition="none")
    npe = NPE(
        BoxUniform(*torch.tensor(data.bounds[:1]).T.float()), density, show_progress_bars=False
    )
    npe.append_simulations(theta[200:], x[200:])
    estimator = npe.train(max_num_epochs=2, learning_rate=3e-3, training_batch_size=50).eval()
    with torch.no_grad():
        estimates = estimator.sample((50,), x[:200]).mean(dim=0)
    assert np.corrcoef(estimates[:, 0], theta[:200, 0])[0, 1] > 0.9
