"""A `treerules` program that starts at once, because each command is forked from a server that has imported
the package. It runs the real `main` with its caller's arguments, folder, environment and standard streams.

It passes on no signal and no other descriptor, and settings that are read at start-up do not reach it.
Tests of those start a real process.
"""

import gc
import marshal
import os
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from tests.paths import ROOT

# `_socket` loads several times as fast as `socket`. A command that is killed sends no status.
_CLIENT = """
import _socket, marshal, os, struct, sys
server = _socket.socket(_socket.AF_UNIX)
server.connect(os.path.join(os.path.dirname(__file__), "socket"))
server.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("3i", 0, 1, 2))])
server.sendall(marshal.dumps((sys.argv, os.getcwd(), dict(os.environ))))
os._exit((server.recv(1) or b"\\xff")[0])
"""


@contextmanager
def program():
    """The path of the program, whose folder can be put on PATH."""
    with tempfile.TemporaryDirectory(prefix="treerules-") as folder:
        client, path = Path(folder, "client.py"), Path(folder, "treerules")
        client.write_text(_CLIENT)
        path.write_text(f"#!/bin/sh\nexec '{sys.executable}' -I -S '{client}' \"$@\"\n")
        path.chmod(0o700)
        with socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as listener:
            server = subprocess.Popen([sys.executable, "-m", __name__], stdin=listener, cwd=ROOT)
        with server:
            try:
                yield path
            finally:
                server.terminate()


def _serve():
    import treerules
    from tests.kernels import compile_one_at_a_time

    compile_one_at_a_time()
    main = import_module("treerules.cli.main").main
    for name in dir(treerules):
        if not name.endswith(("Classifier", "Regressor")):  # no command needs scikit-learn to start
            getattr(treerules, name)
    import_module("pandas")
    rules = treerules.parse("if x > 1 then 1 else 0")  # loads the grammar, a kernel and the templates
    rules.predict({"x": [1.0]})
    treerules.to_sql(rules)
    treerules.to_python(rules)
    gc.freeze()
    signal.signal(signal.SIGCHLD, lambda *_: _reap())
    listener = socket.socket(fileno=0)
    while True:
        with listener.accept()[0] as caller:
            if os.fork() == 0:
                try:
                    _take_over_from(caller)
                    caller.send(bytes([_status_of(main)]))
                finally:
                    os._exit(0)


def _reap():
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _take_over_from(caller):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for standard, given in enumerate(socket.recv_fds(caller, 1, 3)[1]):
        os.dup2(given, standard)
        os.close(given)
    sys.argv, folder, environment = marshal.load(caller.makefile("rb"))
    sys.argv[0] = "treerules"
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115


def _status_of(main):
    try:
        main()
    except SystemExit as ended:
        return ended.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
    return 0


if __name__ == "__main__":
    _serve()
