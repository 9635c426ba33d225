import pytest

from trainbook.common.config.settings import Backend, Device, Settings
from trainbook.common.errors import UserError
from trainbook.common.training import backends as choosing


@pytest.fixture
def choose(monkeypatch):
    def on_a_machine(working, gpu=False, backend="auto", device="auto"):
        monkeypatch.setattr(choosing, "gpu_is_present", lambda: gpu)
        monkeypatch.setattr(choosing, "why_unusable", lambda b, d: "" if f"{b}/{d}" in working else f"no {b}/{d}")
        config = Settings(backend=Backend(backend), device=Device(device))
        choosing.choose_backend([Backend.mxnet, Backend.torch], config)
        return f"{config.backend}/{config.device}"

    return on_a_machine


def test_auto_prefers_a_gpu_and_then_mxnet(choose):
    assert choose("mxnet/cpu torch/cpu") == "mxnet/cpu"
    assert choose("torch/cpu") == "torch/cpu"
    assert choose("mxnet/cpu torch/cpu torch/cuda", gpu=True) == "torch/cuda"


def test_an_unusable_gpu_is_mentioned(choose, capsys):
    assert choose("mxnet/cpu torch/cpu torch/cuda", gpu=True, backend="mxnet") == "mxnet/cpu"
    assert "A GPU is present but unusable: no mxnet/cuda" in capsys.readouterr().out


@pytest.mark.parametrize("asked", [{"backend": "mxnet"}, {"device": "cuda"}])
def test_what_was_asked_for_never_falls_back(choose, asked):
    with pytest.raises(UserError, match="Cannot run"):
        choose("torch/cpu", **asked)


def test_an_mxnet_without_its_system_libraries_is_explained(monkeypatch):
    def fail(_):
        raise OSError("libgomp.so.1: cannot open shared object file")

    monkeypatch.setattr(choosing, "find_spec", lambda _: True)
    monkeypatch.setattr(choosing, "framework", fail)
    assert "libquadmath" in choosing.why_unusable(Backend.mxnet, Device.cpu)
