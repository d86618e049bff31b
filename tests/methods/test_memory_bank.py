import pytest
import torch
import torch.nn.functional as F
from lightly.models.modules import NNMemoryBankModule

from tests.support.graph_replay import capture_graph
from viewsmith.methods.memory_bank import MemoryBank


def test_neighbors_match_lightly_before_and_after_wraparound():
    torch.manual_seed(0)
    bank, reference = MemoryBank(32, 5), NNMemoryBankModule(size=(32, 5))
    reference.bank.copy_(bank.vectors)
    for batch in torch.randn(10, 8, 5):
        expected = F.normalize(reference(batch, update=True))
        torch.testing.assert_close(bank.find_nearest_neighbors(batch), expected)
        bank.enqueue_vectors(F.normalize(batch))


def test_graph_capture_succeeds_where_lightly_fails():
    bank, reference, batch = MemoryBank(32, 5), NNMemoryBankModule(size=(32, 5)), torch.randn(8, 5)
    capture_graph(lambda: bank.enqueue_vectors(bank.find_nearest_neighbors(batch)))
    with pytest.raises(RuntimeError, match="_local_scalar_dense"):
        capture_graph(lambda: reference(batch, update=True))
