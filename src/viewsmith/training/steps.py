"""One optimizer step on fixed tensors, so that a GPU can capture it as a CUDA graph and replay it."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from viewsmith.training.device_utils import is_out_of_memory

logger = logging.getLogger(__name__)

# A captured graph is verified against two eager steps. Their learning rate is small, so that the second step
# does not amplify the rounding errors of the first.
VERIFICATION_LEARNING_RATE = 1e-5
# Relative to the change that the steps cause. A wrong graph is off by about 1, and rounding by far less.
RELATIVE_TOLERANCE = 0.25
# Absolute, per element. The running mean of centered inputs, as in SimSiam's predictor, is rounding error.
BUFFER_TOLERANCE = 1e-5

Action = Callable[[], None]
# Captures the device operations of a function, and returns a function that replays them.
GraphCapturer = Callable[[Action], Action]


class OptimizerConfig(NamedTuple):
    """An optimizer's settings, apart from its learning rate.

    Attributes:
        algorithm: The type of the optimizer.
        weight_decay: The optimizer's `weight_decay`.
        momentum: The momentum of SGD. Adam and AdamW ignore it.
    """

    algorithm: Literal["adamw", "adam", "sgd"]
    weight_decay: float = 0
    momentum: float = 0


class TrainingStep:
    """A model with its optimizer. All state changes in place, so that a captured graph stays valid.

    Args:
        objective: The module that maps a batch to its loss, on the training device.
        optimizer: The optimizer's type and settings.
    """

    def __init__(self, objective: nn.Module, optimizer: OptimizerConfig) -> None:
        self.objective = objective.train()
        self._parameters = [parameter for parameter in objective.parameters() if parameter.requires_grad]
        self._learning_rate = self._parameters[0].new_zeros(())
        self._loss_sum = self._parameters[0].new_zeros(())
        optimizer_factories: dict[str, Callable[..., torch.optim.Optimizer]] = {
            "adamw": torch.optim.AdamW,
            "adam": torch.optim.Adam,
            "sgd": partial(torch.optim.SGD, momentum=optimizer.momentum),
        }
        self._optimizer = optimizer_factories[optimizer.algorithm](
            self._parameters, lr=self._learning_rate, weight_decay=optimizer.weight_decay, fused=True
        )
        self._static_inputs: list[Tensor] = []
        self._replay_graph: Action | None = None

    @property
    def has_graph(self) -> bool:
        """Whether steps replay a captured graph instead of running eagerly."""
        return self._replay_graph is not None

    def __call__(self, batch: Sequence[Tensor], learning_rate: float) -> None:
        """Takes one optimizer step.

        Args:
            batch: The arguments of the objective.
            learning_rate: The learning rate of this step.
        """
        self._learning_rate.fill_(learning_rate)
        if self._replay_graph:
            torch._foreach_copy_(self._static_inputs, list(batch))
            self._replay_graph()
        else:
            self._run_eager_step(batch)

    def pop_loss_sum(self) -> float:
        """Returns the sum of the losses since the previous call. This synchronizes with the device."""
        loss_sum = self._loss_sum.item()
        self._loss_sum.zero_()
        return loss_sum

    def reset_to_objective(self, objective: nn.Module) -> None:
        """Starts a new training from the tensors of another objective, with a cleared optimizer state.

        Args:
            objective: A module with the same structure as this step's objective.
        """
        self._reset_state(_list_tensors(objective))
        self.objective.train()

    def get_state(self) -> dict[str, Tensor]:
        """Returns every tensor that the next step depends on, by its name in a checkpoint."""
        state = {f"model/{index}": tensor for index, tensor in enumerate(_list_tensors(self.objective))}
        for index, parameter in enumerate(self._parameters):
            optimizer_state = self._optimizer.state.get(parameter, {})
            state |= {f"optimizer/{index}/{name}": tensor for name, tensor in optimizer_state.items()}
        return state | {"loss_sum": self._loss_sum}

    @torch.no_grad()
    def load_state(self, saved_state: Mapping[str, Tensor]) -> None:
        """Copies a saved state into this step's tensors.

        Args:
            saved_state: A result of `get_state`, on any device. An empty mapping changes nothing.
        """
        state = self.get_state()
        for path, saved_tensor in saved_state.items():
            if path not in state:  # An optimizer creates its state in its first step.
                _, index, name = path.split("/")
                parameter = self._parameters[int(index)]
                tensor = parameter.new_empty(()) if name == "step" else torch.empty_like(parameter)
                state[path] = self._optimizer.state[parameter][name] = tensor
            state[path].copy_(saved_tensor)

    def capture_graph(self, capturer: GraphCapturer, batch: Sequence[Tensor]) -> None:
        """Captures the step as a graph. Call this before the first step.

        If the capture fails or its replay differs from eager steps, this logs a warning and stays eager.

        Args:
            capturer: The function that captures a graph.
            batch: An example of the batches to come.

        Raises:
            RuntimeError: If the device runs out of memory.
        """
        initial_tensors = [tensor.detach().clone() for tensor in _list_tensors(self.objective)]
        # These eager steps also create the optimizer's state, which must exist before the capture.
        expected_changes = self._measure_changes(initial_tensors, batch)
        self._static_inputs = [torch.zeros_like(tensor) for tensor in batch]
        self._learning_rate.zero_()
        try:
            self._optimizer.param_groups[0]["capturable"] = True
            self._replay_graph = capturer(lambda: self._run_eager_step(self._static_inputs))
            _verify_changes(self._measure_changes(initial_tensors, batch), expected_changes)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            logger.warning("Training runs without a CUDA graph, and so more slowly: %s", error)
            self._replay_graph = None
        self._optimizer.param_groups[0]["capturable"] = False
        self._reset_state(initial_tensors)

    def _run_eager_step(self, batch: Sequence[Tensor]) -> None:
        loss = self.objective(*batch)
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._loss_sum += loss.detach()

    @torch.no_grad()
    def _reset_state(self, initial_tensors: Iterable[Tensor]) -> None:
        for tensor, initial_tensor in zip(_list_tensors(self.objective), initial_tensors, strict=True):
            tensor.copy_(initial_tensor)
        for optimizer_state in self._optimizer.state.values():
            torch._foreach_zero_(list(optimizer_state.values()))
        self._optimizer.zero_grad()
        self._loss_sum.zero_()

    def _measure_changes(self, initial_tensors: list[Tensor], batch: Sequence[Tensor]) -> dict[str, Tensor]:
        """Returns how two steps change the loss sum, each buffer, and the weights."""
        self._reset_state(initial_tensors)
        self(batch, VERIFICATION_LEARNING_RATE)
        self(batch, VERIFICATION_LEARNING_RATE)
        changes = [
            (tensor.detach() - initial_tensor).float().flatten()
            for tensor, initial_tensor in zip(_list_tensors(self.objective), initial_tensors, strict=True)
        ]
        parameter_count = len(list(self.objective.parameters()))
        buffer_names = (f"buffer {name}" for name, _ in self.objective.named_buffers())
        return {
            "loss": self._loss_sum.clone(),
            **dict(zip(buffer_names, changes[parameter_count:], strict=True)),
            # The weights are compared as one vector, because some gradients are only rounding error.
            "weights": torch.cat(changes[:parameter_count]),
        }


def _verify_changes(actual_changes: Mapping[str, Tensor], expected_changes: Mapping[str, Tensor]) -> None:
    for name, actual in actual_changes.items():
        absolute_tolerance = 0 if name in ("loss", "weights") else BUFFER_TOLERANCE * len(actual) ** 0.5
        difference, norm = (actual - expected_changes[name]).norm(), expected_changes[name].norm()
        if not difference <= RELATIVE_TOLERANCE * norm + absolute_tolerance:
            raise RuntimeError(
                f"its replay differs from an eager step by {difference:.2g} of {norm:.2g} in {name}"
            )


def _list_tensors(module: nn.Module) -> list[Tensor]:
    return [*module.parameters(), *module.buffers()]
