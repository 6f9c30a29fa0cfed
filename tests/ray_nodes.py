"""Runs a two-node Ray cluster on the given port until SIGTERM. Started by `servers.RayCluster`."""

import signal
import sys
from pathlib import Path

from ray._private.node import Node
from ray.cluster_utils import Cluster

# Ray's dashboard process asks cloud metadata addresses where it runs, even with usage reports off.
assert callable(Node.start_api_server)
Node.start_api_server = lambda *_, **__: None

node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}
head = {"gcs_server_port": int(sys.argv[1]), "include_dashboard": False}
cluster = Cluster(initialize_head=True, head_node_args=node | head)
cluster.add_node(**node)
signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    Path("ready").touch()
    signal.pause()
finally:
    cluster.shutdown()
