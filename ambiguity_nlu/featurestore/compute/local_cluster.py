"""Worker processes on this machine that no other user of it can reach."""

import logging
import os
from typing import Any

import torch
from distributed import Nanny, Scheduler, Security, SpecCluster, Worker
from distributed.node import ServerNode


class _WithoutHttp(ServerNode):
    """Even with no dashboard, dask serves logs and metrics over HTTP to anyone, and has no switch for it."""

    def start_http_server(self, *args: Any, **keywords: Any) -> None:
        super().start_http_server(*args, **keywords)
        self.http_server.stop()  # Before the event loop has had a turn, so it answers nobody.


class _QuietScheduler(_WithoutHttp, Scheduler):
    pass


class _QuietWorker(_WithoutHttp, Worker):
    pass


def local_cluster(count: int) -> SpecCluster:
    """A process for each GPU in turn, or with an equal share of the CPU's threads.

    They listen on loopback alone, and talk only to holders of a TLS key that is made for this cluster.
    """
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else [str(number) for number in range(torch.cuda.device_count())]
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(max(1, torch.get_num_threads() // count)))
    security = Security.temporary()
    private = {"host": "127.0.0.1", "protocol": "tls", "security": security}
    private |= {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = private | {
        "worker_class": _QuietWorker,
        "nthreads": 1,
        "memory_limit": 0,
        "silence_logs": logging.CRITICAL,
    }
    workers = {}
    for number in range(count):
        environment = threads | ({"CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]} if gpus else {})
        workers[number] = {"cls": Nanny, "options": options | {"env": environment}}
    scheduler = {"cls": _QuietScheduler, "options": private | {"port": 0}}
    return SpecCluster(workers, scheduler, security=security, silence_logs=logging.CRITICAL)
