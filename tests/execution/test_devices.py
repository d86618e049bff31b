"""The choice of a study's device and precision."""

import pytest
import torch

from viewsmith.configuration.config import TrialSettings
from viewsmith.core.errors import UserError
from viewsmith.execution.devices import choose_compute


@pytest.mark.parametrize(("is_native", "expected_precision"), [(True, "bfloat16"), (False, "float32")])
def test_gpu_uses_bfloat16_only_with_native_support(monkeypatch, is_native, expected_precision):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation: is_native or including_emulation
    )
    compute = choose_compute(TrialSettings())
    assert (compute.device, compute.precision) == ("cuda", expected_precision)


@pytest.mark.parametrize(("visible_devices", "device_count"), [("1", 0), ("GPU-3f", 0), (None, 1)])
def test_unusable_assigned_gpu_raises_with_the_cuda_error(monkeypatch, visible_devices, device_count):
    def raise_driver_error():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible_devices:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: device_count)
    monkeypatch.setattr(torch.cuda, "init", raise_driver_error)
    with pytest.raises(UserError, match=r"was given a GPU.*too old"):
        choose_compute(TrialSettings(device="auto"))
    assert choose_compute(TrialSettings(device="cpu")).device == "cpu"


def test_study_keeps_its_automatic_precision_on_different_hardware(monkeypatch, tmp_path):
    def choose_precision(is_native, **settings):
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: is_native)
        return choose_compute(TrialSettings(device="cpu", **settings), tmp_path).precision

    assert [choose_precision(False), choose_precision(True)] == ["float32", "float32"]
    assert choose_precision(True, precision="bfloat16") == "bfloat16"
