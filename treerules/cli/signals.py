"""Ending a command promptly and cleanly on Ctrl-C, SIGTERM or SIGHUP."""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from treerules.util.files import discard_drafts

_SECONDS_TO_UNWIND = 1.0
_SHOW_CURSOR = b"\x1b[?25h\n"


@contextmanager
def ending_on_signals() -> Iterator[None]:
    """Each signal raises KeyboardInterrupt, so that files and connections are tidied up on the way out.

    Python runs a handler only when the main thread leaves native code, and a library may swallow the
    exception. So a second thread hears of the signal too, and ends the process if it has not ended itself.
    """
    known = (getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP"))
    heeded = {number for number in known if number and signal.getsignal(number) is not signal.SIG_IGN}
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def watch() -> None:
        while (heard := listener.recv(1)) and heard[0] not in heeded:
            pass
        if heard:
            time.sleep(_SECONDS_TO_UNWIND)
            if os.isatty(2):  # a progress bar may have hidden the cursor
                with suppress(OSError):
                    os.write(2, _SHOW_CURSOR)
            _exit(heard[0])

    listener, speaker = socket.socketpair()
    speaker.setblocking(False)
    signal.set_wakeup_fd(speaker.detach())
    threading.Thread(target=watch, daemon=True).start()
    for number in heeded:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        if received:
            _exit(received[0])


def _exit(number: int) -> NoReturn:
    """At once: an ordinary exit would wait for kernels in other threads."""
    discard_drafts()
    os._exit(128 + number)
