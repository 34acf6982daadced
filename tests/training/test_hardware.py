import pytest
import torch

from sbilens.training import hardware


@pytest.mark.parametrize(
    ("gpus", "device", "backend"),
    [(0, "cpu", "gloo"), (1, "cuda:0", "gloo"), (2, "cuda:1", "nccl")],
)
def test_the_second_of_two_processes_finds_a_device(monkeypatch, gpus, device, backend):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    chosen = hardware.choose_device(None)
    assert (str(chosen), hardware._backend(chosen)) == (device, backend)
    assert hardware.choose_device("cpu").type == "cpu"
    with pytest.raises(ValueError, match="there is no cuda:2 here"):
        hardware.choose_device("cuda:2")


def test_a_gpu_that_torch_cannot_use_is_not_chosen(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert hardware.choose_device(None).type == "cpu"
    with pytest.raises(ValueError, match="there is no cuda here"):
        hardware.choose_device("cuda")
