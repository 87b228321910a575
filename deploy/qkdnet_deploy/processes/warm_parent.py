"""Imports what services need, once, and forks each of them. They start at once, and share it.

Its standard input is a socket to the supervisor (see forking.py). It reads no state, so a service
inherits no secret. It must never start a thread, since a fork would copy that thread's locks.
"""

import gc
import os

gc.disable()  # until `run_service`: imports make much, and free little
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["SPT_NOENV"] = "1"  # or a process's title would overwrite its environment in /proc

import json
import runpy
import socket
import sys
import time

from setproctitle import setproctitle

import qkdnet_channel.app  # noqa: F401
import qkdnet_node.starting  # noqa: F401
from qkdnet_kernel.post_quantum import oqs
from qkdnet_service.heap import return_freed_memory
from qkdnet_service.web import create_app


def fork_on_demand(supervisor: socket.socket) -> tuple[str, str]:
    """Returns only in a new service, with its module and its folder."""
    while True:
        order, pipes, *_ = socket.recv_fds(supervisor, 1 << 16, 2)
        if not order:
            sys.exit()
        if go_between := os.fork():
            for pipe in pipes:
                os.close(pipe)
            if os.waitpid(go_between, 0)[1]:
                sys.exit("a service could not be forked")
            continue
        # Once the go-between has gone, the service is the supervisor's own child.
        if service := os.fork():
            supervisor.send(str(service).encode())
            os._exit(0)
        os.setpgid(0, 0)  # Ctrl-C is for the supervisor, which then stops its services
        supervisor.detach()
        stdin, output = pipes
        for standard, pipe in enumerate((stdin, output, output)):
            os.dup2(pipe, standard)
        for pipe in pipes:
            os.close(pipe)
        module, folder, niceness = json.loads(order)
        os.nice(niceness)
        return module, folder


# Each of these loads more at its first use.
oqs()
create_app("warm").build_middleware_stack()
time.strptime("2000", "%Y")
"warm".encode("idna")
return_freed_memory()
gc.freeze()  # a collection would write to every object, and so copy its page
module, folder = fork_on_demand(socket.socket(fileno=0))
setproctitle(f"{module} {folder}")
sys.argv[1:] = [folder, "--exit-with-stdin"]
runpy.run_module(module, run_name="__main__")
