import pytest
import torch

from viewsmith.core.trial import Supervision
from viewsmith.training.schedules import build_schedule


def test_step_decay_equals_multi_step_lr():
    supervision = Supervision(
        head="linear", batch_size=2, steps=200, optimizer="stepped", learning_rate=0.1, rate_factor=0.2
    )
    _, schedule = build_schedule(supervision, 0.1, None)
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.1)
    reference_schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [60, 120, 180], 0.2)
    for step in range(200):
        assert schedule(step) == pytest.approx(reference_schedule.get_last_lr()[0])
        optimizer.step()
        reference_schedule.step()
