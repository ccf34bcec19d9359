"""Runs a one-node Ray cluster that talks to loopback alone, prints its address, and ends when stdin closes."""

import sys

import ray
from ray._private.node import Node

if __name__ == "__main__":
    # Even with the dashboard and usage reporting off, this process would ask cloud metadata services where it runs.
    assert hasattr(Node, "start_api_server")
    Node.start_api_server = lambda *args, **options: None
    context = ray.init(
        "local",
        num_cpus=2,
        num_gpus=2,  # Ray only counts them, so scheduling by GPU can be tested anywhere.
        resources={"TPU": 0},  # Looking for TPUs asks a metadata service too.
        include_dashboard=False,
        object_store_memory=100_000_000,
        log_to_driver=False,
        _temp_dir=sys.argv[1],
    )
    print(context.address_info["gcs_address"], flush=True)
    sys.stdin.read()
    ray.shutdown()
