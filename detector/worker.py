"""A worker process: `python -m detector.worker FD BUNDLE` judges jobs until its socket closes.

A job is two counts (windows, heads), the window images and their context, the heads' sizes and
their gaps. Its answer is one byte, the window verdicts and the flow verdicts. The first answer, to
no job, says that the worker is ready.
"""

import math
import signal
import socket
import struct
import sys
from contextlib import suppress

import numpy as np

from detector.bundle import CONTEXT_SHAPE, WINDOW_SHAPE, Bundle
from detector.errors import InputError
from detector.flow_image import HEAD
from detector.memory import trim
from detector.verdicts import judge

COUNTS = struct.Struct("II")
DONE = b"."


def serve(channel: socket.socket, bundle: Bundle) -> None:
    stream = channel.makefile("rb")
    channel.sendall(DONE)
    while counts := stream.read(COUNTS.size):
        windows, heads = COUNTS.unpack(counts)
        parts = [((windows, *shape), "u1") for shape in (WINDOW_SHAPE, CONTEXT_SHAPE)]
        parts += [((heads, HEAD), kind) for kind in ("i2", "f4")]
        inputs = [
            np.frombuffer(stream.read(math.prod(shape) * np.dtype(kind).itemsize), kind).reshape(
                shape
            )
            for shape, kind in parts
        ]
        channel.sendall(DONE + b"".join(rows.tobytes() for rows in judge(bundle, *inputs)))


def main() -> None:
    for from_terminal in (signal.SIGINT, signal.SIGHUP):  # these are the controller's to handle
        signal.signal(from_terminal, signal.SIG_IGN)
    try:
        bundle = Bundle.load(sys.argv[2])
        bundle.check()
    except InputError as error:
        sys.exit(str(error))
    trim()
    with socket.socket(fileno=int(sys.argv[1])) as channel, suppress(ConnectionError):
        channel.setblocking(True)
        serve(channel, bundle)


if __name__ == "__main__":
    main()
