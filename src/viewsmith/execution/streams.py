"""Runs several trainings concurrently on one GPU, which a single small network cannot keep busy.

A training is a generator that yields after each step. One thread advances the trainings round-robin, each on
its own CUDA stream, and the GPU overlaps the queued kernels. A CPU has a single stream.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn

from viewsmith.core import interruption
from viewsmith.core.errors import UserError
from viewsmith.core.trial import Compute
from viewsmith.execution.gpu_locks import select_least_used_gpu
from viewsmith.training.device_utils import is_out_of_memory, move_to_device
from viewsmith.training.protocols import Result, Stream
from viewsmith.training.steps import Action, GraphCapturer, OptimizerConfig, TrainingStep

logger = logging.getLogger(__name__)

STREAMS_PER_GPU = 6
# Per stream. Every graph holds its own activations. A search needs one per method and one for fine-tuning.
MAX_GRAPH_COUNT = 8

# Yields its results, and None after every step. After an out-of-memory error, it is called again.
StreamTask = Callable[["ExecutionStream"], Generator[Result | None, None, None]]


class ExecutionStream(Stream):
    """Runs one training at a time, and caches its captured graphs for later trainings.

    Args:
        compute: The device to train on.
        capturer: The function that captures a graph. None runs all steps eagerly.

    Attributes:
        training_steps: The cached training steps, by everything that their graphs depend on.
        capture_seconds: The time spent capturing graphs, which `busy_seconds` excludes.
    """

    def __init__(self, compute: Compute, capturer: GraphCapturer | None = None) -> None:
        self.compute = compute
        self.capturer = capturer
        self.training_steps: dict[Hashable, TrainingStep] = {}
        self.busy_seconds = 0.0
        self.capture_seconds = 0.0

    def get_training_step(
        self, graph_key: Hashable, objective: nn.Module, optimizer: OptimizerConfig, batch: Sequence[Tensor]
    ) -> TrainingStep:
        cache_key = graph_key, optimizer, *(tensor.shape for tensor in batch)
        if cache_key in self.training_steps:
            self.training_steps[cache_key].reset_to_objective(objective)
            return self.training_steps[cache_key]
        move_to_device(objective, self.compute)
        training_step = TrainingStep(objective, optimizer)
        if self.capturer:
            if len(self.training_steps) == MAX_GRAPH_COUNT:
                self.release_graphs()
            start_time = time.perf_counter()
            training_step.capture_graph(self.capturer, batch)
            self.capture_seconds += time.perf_counter() - start_time
            self.training_steps[cache_key] = training_step
        return training_step

    def make_current(self) -> AbstractContextManager[object]:
        """Returns a context manager within which device operations are queued on this stream."""
        return nullcontext()

    def release_graphs(self) -> None:
        """Frees the cached training steps and their graphs."""
        self.training_steps.clear()

    def disable_graphs(self) -> None:
        """Frees the graphs and captures no further ones, which minimizes the stream's memory use."""
        self.release_graphs()
        self.capturer = None


class CudaExecutionStream(ExecutionStream):
    """A CUDA stream on the current GPU, with its CUDA graphs.

    Args:
        compute: The device to train on.
    """

    def __init__(self, compute: Compute) -> None:
        super().__init__(compute, self._capture_graph)
        self._cuda_stream = torch.cuda.Stream()
        # This includes rejected graphs: freeing one graph frees the cuBLAS workspace of all on its stream.
        self._graphs: list[torch.cuda.CUDAGraph] = []

    def make_current(self) -> AbstractContextManager[object]:
        return torch.cuda.stream(self._cuda_stream)

    def release_graphs(self) -> None:
        self._cuda_stream.synchronize()
        super().release_graphs()
        self._graphs.clear()
        torch.cuda.empty_cache()

    def _capture_graph(self, run_step: Action) -> Action:
        graph = torch.cuda.CUDAGraph()
        self._graphs.append(graph)
        # cuBLAS has one workspace per stream, so concurrent graphs must be captured on different streams.
        with torch.cuda.graph(graph, stream=self._cuda_stream):
            run_step()
        return graph.replay


@contextmanager
def open_streams(compute: Compute) -> Iterator[list[ExecutionStream]]:
    """Creates the streams of a worker. On a GPU, it also selects and locks the device.

    Args:
        compute: The type of the device.

    Yields:
        STREAMS_PER_GPU streams on a GPU that no other job uses, and otherwise one stream.
    """
    if compute.device == "cpu":
        yield [ExecutionStream(compute)]
        return
    with select_least_used_gpu() as is_shared:
        if is_shared:
            logger.info("Another job uses this GPU too, so this job trains one trial at a time.")
        streams: list[ExecutionStream] = [
            CudaExecutionStream(compute) for _ in range(1 if is_shared else STREAMS_PER_GPU)
        ]
        try:
            yield streams
        finally:
            # A later garbage collection could free the graphs while another worker reuses the CUDA streams.
            for stream in streams:
                stream.disable_graphs()


def run_round_robin(tasks: Iterable[StreamTask[Result]], streams: list[ExecutionStream]) -> Iterator[Result]:
    """Runs one task per stream, advancing them in turn by one step.

    Args:
        tasks: The tasks. The next one is taken only when a stream is free.
        streams: The streams. After an out-of-memory error, some are removed from this list.

    Yields:
        The results of all tasks, as they occur.

    Raises:
        UserError: If a single task without graphs runs out of memory.
        KeyboardInterrupt: If the process is asked to stop, after every running task has saved its state.
    """
    new_tasks, retried_tasks = iter(tasks), deque[StreamTask[Result]]()
    running: dict[ExecutionStream, tuple[StreamTask[Result], Generator[Result | None, None, None]]] = {}
    while True:
        for stream in [] if interruption.is_stop_requested() else streams:
            if stream in running:
                continue
            if task := retried_tasks.popleft() if retried_tasks else next(new_tasks, None):
                running[stream] = task, task(stream)
        if not running:
            interruption.raise_if_interrupted()
            return
        for stream, (_, generator) in list(running.items()):
            start_time = time.perf_counter() - stream.capture_seconds
            result, memory_error = None, ""
            try:
                with stream.make_current():
                    result = next(generator)
            except StopIteration:
                del running[stream]
            except KeyboardInterrupt:
                if not interruption.is_stop_requested():
                    raise
                del running[stream]  # The other tasks still have to save their states.
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                memory_error = str(error)
            elapsed_seconds = time.perf_counter() - stream.capture_seconds - start_time
            for busy_stream in running:
                busy_stream.busy_seconds += elapsed_seconds / len(running)
            if memory_error:  # Within the `except` block, the traceback would still hold the tensors.
                retried_tasks.append(running.pop(stream)[0])
                _handle_out_of_memory(stream, streams, running, memory_error)
            elif result is not None:
                yield result


def _handle_out_of_memory(
    failed_stream: ExecutionStream,
    streams: list[ExecutionStream],
    busy_streams: Iterable[ExecutionStream],
    error_message: str,
) -> None:
    """Reduces `streams` to the busy ones. If only one stream is left, it disables that stream's graphs."""
    if len(streams) == 1 and not failed_stream.capturer:
        raise UserError(
            "A single trial does not fit in the device's memory. Lower `batch_sizes` or `image_size`, use a "
            "smaller `backbone`, or free the device. Finished trials are kept.\n"
            f"PyTorch said: {error_message}"
        )
    # Idle streams are removed too: they hold graphs, and would start the failed task again at once.
    remaining_streams = list(busy_streams) or [failed_stream]
    for stream in streams:
        if stream not in remaining_streams or len(streams) == 1:
            stream.disable_graphs()
    streams[:] = remaining_streams
    logger.warning("The device ran out of memory. Continuing with %d trial(s) at a time.", len(streams))
