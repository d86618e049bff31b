"""Emulates a CUDA graph on the CPU: a replay runs the captured operators on the same memory."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

# Operators with these tags read tensor values on the host, which a CUDA graph cannot capture.
SYNCHRONIZING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class OperatorRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if SYNCHRONIZING_TAGS & set(func.tags):
            raise RuntimeError(f"{func} would wait for the GPU")
        result = func(*args, **(kwargs or {}))
        if func.namespace == "aten" and not func.is_view and torch.Tag.inplace_view not in func.tags:
            aliases = tree_map_only(torch.Tensor, lambda tensor: tensor.data, (args, kwargs or {}, result))
            self.calls.append((func, *aliases))
        return result

    @torch.no_grad()
    def replay_calls(self):
        for func, args, kwargs, captured_result in self.calls:
            outputs = zip(tree_leaves(captured_result), tree_leaves(func(*args, **kwargs)), strict=True)
            for captured, replayed in outputs:
                if isinstance(captured, torch.Tensor) and captured.data_ptr() != replayed.data_ptr():
                    captured.copy_(replayed)


def capture_graph(run_step):
    with OperatorRecorder() as recorder:
        run_step()
    return recorder.replay_calls
