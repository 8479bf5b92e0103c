"""Waits until the launcher, whose pid is in a file, passes Ctrl-C on or ends the job."""

import os
import signal
import threading
import time
from pathlib import Path

import rdma4py

signal.signal(signal.SIGINT, signal.default_int_handler)
with rdma4py.Context() as ctx:
    if ctx.pid == 0:
        print("waiting", flush=True)
        threading.Timer(0.1, os.kill, [int(Path("launcher").read_text()), signal.SIGINT]).start()
        ctx.fence()
    time.sleep(1000)
