"""Pools of worker processes that start quickly and never outlive their parent."""

import gc
import logging
import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection
from typing import Any

from viewsmith.core.interruption import STOP_SIGNALS, install_stop_handlers

# Workers fork from a server that has imported their modules, but has started no thread and used no GPU.
PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
# The server's socket is in the temporary directory, and a socket's path is limited to about 100 characters.
MAX_TEMP_PATH_LENGTH = 60


def preload_worker_modules(*module_names: str) -> None:
    """Starts the fork server, and returns while it imports. Only the first call in a process has an effect.

    Args:
        *module_names: The modules that the workers will need.
    """
    PROCESS_CONTEXT.set_forkserver_preload(list(module_names))
    temp_directory = tempfile.gettempdir()
    tempfile.tempdir = temp_directory if len(temp_directory) < MAX_TEMP_PATH_LENGTH else "/tmp"
    resource_tracker.ensure_running()  # starting it later would unblock the signals
    # The server inherits this mask. If a signal ended it, nobody could wait for its workers' checkpoints.
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    forkserver.ensure_running()
    signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
    tempfile.tempdir = temp_directory


@contextmanager
def open_process_pool(
    worker_count: int, initializer: Callable[..., None] | None = None, *initializer_arguments: Any
) -> Iterator[ProcessPoolExecutor]:
    """Opens a pool whose workers write to this job's log. An exception in the block terminates them.

    Args:
        worker_count: The number of processes.
        initializer: A function that each worker calls before its first task.
        *initializer_arguments: The arguments of `initializer`.
    """
    handlers = logging.getLogger("viewsmith").handlers
    log_paths = [handler.baseFilename for handler in handlers if isinstance(handler, logging.FileHandler)]
    read_end, write_end = PROCESS_CONTEXT.Pipe(duplex=False)
    arguments = read_end, PROCESS_CONTEXT.Barrier(worker_count), log_paths, initializer, initializer_arguments
    pool = ProcessPoolExecutor(worker_count, PROCESS_CONTEXT, _initialize_worker, arguments)
    with read_end, pool, write_end:
        # All workers start now, because the pool can miss the death of one that it started for its last task.
        list(pool.map(int, range(worker_count)))
        yield pool
        pool.shutdown()


@contextmanager
def open_parallel_map(core_count: int, module_name: str) -> Iterator[Callable[..., Iterator[Any]]]:
    """Provides a `map` function that runs in worker processes, or the built-in one for a single core.

    Args:
        core_count: The number of processes.
        module_name: The module of the function that will be mapped, for preloading.
    """
    if core_count <= 1:
        yield map
        return
    preload_worker_modules(module_name)
    with open_process_pool(core_count) as pool:
        yield pool.map


def _initialize_worker(
    parent_pipe: Connection,
    start_barrier: threading.Barrier,
    log_paths: list[str],
    initializer: Callable[..., None] | None,
    initializer_arguments: tuple[Any, ...],
) -> None:
    def terminate_with_parent() -> None:
        parent_pipe.poll(None)  # returns when the parent's end closes, even after a SIGKILL
        os.kill(os.getpid(), signal.SIGTERM)

    gc.freeze()  # a collection would copy the memory pages that the worker shares with the server
    logging.basicConfig(
        format="%(message)s", handlers=[logging.StreamHandler(), *map(logging.FileHandler, log_paths)]
    )
    install_stop_handlers(lambda: os._exit(1))
    threading.Thread(target=terminate_with_parent, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    if initializer:
        initializer(*initializer_arguments)
    start_barrier.wait()
