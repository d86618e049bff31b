"""Imports the slow libraries once, then forks a child for each command line that fork_client.py sends.

Usage: python fork_server.py SOCKET_PATH CLIENT_EXECUTABLE

A new interpreter spends up to 5 s on imports, and a study starts about 50 of them. A forked child has its
own process, environment, working directory and file descriptors, like a new interpreter. Its `sys.executable`
is CLIENT_EXECUTABLE, so Snakemake's jobs and their worker pools are forked too.
"""

import atexit
import fcntl
import gc
import importlib
import marshal
import multiprocessing
import os
import runpy
import signal
import socket
import socketserver
import sys
import tempfile
import threading
import traceback
import types
import weakref
from pathlib import Path

import fontTools.subset
import snakemake.cli

# Of viewsmith, only the config models: each script must still import and register everything else itself.
PRELOADED_MODULES = (
    "deap.tools",
    "filelock",
    "h5py",
    "jinja2",
    "lightly.loss",
    "lightly.models.modules",
    "matplotlib.backends.backend_agg",
    "matplotlib.backends.backend_pdf",
    "nbformat",
    "pandas",
    "requests",
    "scipy.optimize",
    "scipy.sparse.csgraph",
    "snakemake.report",
    "threadpoolctl",
    "torch._dynamo",
    "viewsmith.configuration.loading",
)
MAX_DESCRIPTOR_COUNT = 64


class ForkServer(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    parent_pid = os.getppid()
    request_queue_size = 64

    def service_actions(self):
        super().service_actions()
        if os.getppid() != self.parent_pid:  # pytest was killed
            sys.exit()


class RequestHandler(socketserver.StreamRequestHandler):
    """Runs in the child. Replies with the child's process ID, and later with its exit code."""

    def handle(self):
        _, received, _, _ = socket.recv_fds(self.request, 1, MAX_DESCRIPTOR_COUNT)
        arguments, directory, environment, process_group, descriptors, signal_mask = marshal.load(self.rfile)
        # Move the descriptors above the client's numbers first, so that dup2 overwrites none of them.
        reply_descriptor, *sources = [
            fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, max(descriptors) + 1)
            for descriptor in (self.request.fileno(), *received)
        ]
        for source, descriptor in zip(sources, descriptors, strict=True):
            os.dup2(source, descriptor)
        os.chdir(directory)
        os.environ.clear()
        os.environ.update(environment)
        tempfile.tempdir = None
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
        os.setpgid(0, process_group)
        os.write(reply_descriptor, b"%d\n" % os.getpid())
        os.write(reply_descriptor, b"%d\n" % run_until_exit(arguments))
        os._exit(0)


def run_until_exit(arguments):
    """Runs the command line and the interpreter's exit handlers. Returns the exit code."""
    try:
        run_command_line(arguments)
        exit_code = 0
    except SystemExit as error:
        exit_code = error.code or 0
    except BaseException:
        exit_code = traceback.format_exc()
    if not isinstance(exit_code, int):
        print(exit_code, file=sys.stderr)
        exit_code = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    return exit_code


def run_command_line(arguments):
    match arguments:
        case ["-c", code, *code_arguments]:
            sys.argv, sys.path[0] = ["-c", *code_arguments], ""
            sys.modules["__main__"] = main_module = types.ModuleType("__main__")
            exec(code, vars(main_module))
        case ["-m", module_name, *_]:
            sys.argv, sys.path[0] = arguments[1:], str(Path.cwd())
            runpy.run_module(module_name, run_name="__main__", alter_sys=True)
        case [script_path, *_]:
            sys.argv, sys.path[0] = arguments, str(Path(script_path).parent)
            runpy.run_path(script_path, run_name="__main__")


def preload_libraries():
    for module_name in PRELOADED_MODULES:
        importlib.import_module(module_name)
    snakemake.cli.get_argument_parser()  # discovers the plugins
    # torch's 200 finalizers only free memory, which takes 50 ms in every exiting child.
    for finalizer in weakref.finalize._registry:
        finalizer.atexit = False
    # A PDF does not use its fonts' layout tables, but subsetting them takes half of its drawing time.
    fontTools.subset.Options._drop_tables_default += ["GDEF", "GPOS", "GSUB", "MATH"]


if __name__ == "__main__":
    socket_path, client_executable = sys.argv[1:]
    server = ForkServer(socket_path, RequestHandler)
    preload_libraries()
    sys.executable = client_executable
    multiprocessing.set_executable(client_executable)
    gc.freeze()  # a collection in a child would copy the shared pages
    server.serve_forever()
