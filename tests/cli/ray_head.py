"""Runs a Ray cluster that talks to loopback alone, and ends when stdin closes.

It prints its address and that for clients. The head can run no worker. A line on stdin starts the one node that can,
and is answered by a line.
"""

import socket
import sys

import ray
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray.util.client.server.server import serve

COMMON = {
    "resources": {"TPU": 0},  # Looking for TPUs asks a metadata service.
    "include_dashboard": False,
    "object_store_memory": 100_000_000,
}

if __name__ == "__main__":
    # Even with the dashboard and usage reporting off, this process would ask cloud metadata services where it runs.
    assert hasattr(Node, "start_api_server")
    Node.start_api_server = lambda *args, **options: None
    context = ray.init("local", num_cpus=0, num_gpus=0, log_to_driver=False, _temp_dir=sys.argv[1], **COMMON)
    address = context.address_info["gcs_address"]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    server = serve("127.0.0.1", port, lambda *args, **options: None)
    print(address, f"ray://127.0.0.1:{port}", flush=True)
    node = None
    for _ in sys.stdin:
        if node is None:
            # Ray only counts the GPUs, so scheduling by GPU can be tested anywhere.
            sizes = {"num_cpus": 2, "num_gpus": 2, "node_manager_port": 0, "min_worker_port": 0, "max_worker_port": 0}
            place = {"gcs_address": address, "node_ip_address": "127.0.0.1", "temp_dir": sys.argv[1]}
            node = Node(RayParams(**sizes, **place, **COMMON, dashboard_agent_listen_port=None), head=False)
        print(flush=True)
    ray.shutdown()
