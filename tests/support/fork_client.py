"""Replaces the `python` executable: runs a Python command line in a child of fork_server.py.

Usage: python fork_client.py SOCKET_PATH [PYTHON_ARGUMENTS]

The child joins this process's group, which must be in the server's session. SIGKILL cannot be forwarded to
the child, so send it to the process group.
"""

# ruff: noqa: PTH109, PTH110, PTH208  (pathlib is slow to import)
import marshal
import os
import signal
import socket
import sys

FORWARDED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

socket_path, *arguments = sys.argv[1:]
# The listing includes its own descriptor, which is closed by now.
descriptors = [int(name) for name in os.listdir("/dev/fd") if os.path.exists(f"/dev/fd/{name}")]
signal_mask = list(map(int, signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED_SIGNALS)))
request = arguments, os.getcwd(), dict(os.environ), os.getpgrp(), descriptors, signal_mask

with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
    connection.connect(socket_path)
    socket.send_fds(connection, [b"\0"], descriptors)
    connection.sendall(marshal.dumps(request))
    child_pid = int(replies.readline())
    for signal_number in FORWARDED_SIGNALS:
        signal.signal(signal_number, lambda number, frame: os.kill(child_pid, number))
    signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
    sys.exit(int(replies.readline() or 1))  # a killed child sends no exit code
