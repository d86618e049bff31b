import lightly.loss
import pytest
import torch

from tests.support.graph_replay import capture_graph
from viewsmith.methods.ntxent_loss import NTXentLoss


@pytest.mark.parametrize("temperature", [0.1, 0.5])
@pytest.mark.parametrize("batch_size", [1, 2, 16])
def test_loss_and_gradient_match_lightly(temperature, batch_size):
    torch.manual_seed(0)
    embeddings = torch.randn(2, batch_size, 8, requires_grad=True)
    actual, expected = NTXentLoss(temperature)(*embeddings), lightly.loss.NTXentLoss(temperature)(*embeddings)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, embeddings) for loss in (actual, expected)))


def test_graph_capture_succeeds_where_lightly_fails():
    embeddings, reference = torch.randn(2, 4, 8), lightly.loss.NTXentLoss()
    capture_graph(lambda: NTXentLoss(0.5)(*embeddings))
    with pytest.raises(RuntimeError, match=r"aten\.index"):
        capture_graph(lambda: reference(*embeddings))
