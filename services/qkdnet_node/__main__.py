import gc

gc.disable()  # until `run_service`: imports make much, and free little

from qkdnet_node.starting import start
from qkdnet_service.serving import run_service

run_service("node", start)
