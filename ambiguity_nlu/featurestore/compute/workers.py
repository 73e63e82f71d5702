"""Where models run: in this process, or on dask workers that write to the same folder."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any, TypeVar

from ambiguity_nlu.errors import AmbiError, BadInput, StoreError
from ambiguity_nlu.featurestore.storage.folder import Folder
from ambiguity_nlu.progress import note

Done = TypeVar("Done")
Shard = tuple[int, int]
"""Part I of N. I is taken modulo N, so job arrays may count from 0 or from 1."""

CONNECT_SECONDS = 15
JOBS_IN_FLIGHT = 1024


class Workers:
    """`cluster` is a scheduler's address, a dask Client or cluster, or a number of local processes to start.

    Nothing is connected or started until there is something to compute.
    """

    def __init__(self, cluster: Any = None) -> None:
        self.cluster = cluster
        self._client: Any = None
        self._opened = ExitStack()
        self._connecting = threading.Lock()

    @property
    def remote(self) -> bool:
        return self.cluster is not None

    def parts(self, count: int, most: int) -> list[slice]:
        """Cut `count` items into jobs of at most `most`, several for each worker so that all finish together."""
        size = max(1, min(most, -(-count // (4 * max(1, len(self._connected().nthreads()))))))
        return [slice(start, start + size) for start in range(0, count, size)]

    def map(self, function: Callable[[Any], Done], jobs: Iterable[Any], folder: Folder) -> Iterator[Done]:
        """`function(job)` for each job, in any order. A job whose worker dies is run again by another."""
        if not self.remote:
            yield from map(function, jobs)
            return
        client, jobs = self._connected(), iter(jobs)
        from distributed import KilledWorker, as_completed

        folder.create()
        submitted = (client.submit(_work, function, folder, _Opaque(job), pure=False) for job in jobs)
        running = as_completed(list(islice(submitted, JOBS_IN_FLIGHT)), loop=client.loop)
        try:
            for future in running:
                running.update(islice(submitted, 1))
                if isinstance(result := future.result(), AmbiError):
                    raise result
                yield result
        except KilledWorker as error:
            raise AmbiError(
                "One job killed every worker that ran it, most likely for lack of memory. What was committed is kept."
            ) from error
        finally:
            client.cancel(list(running.futures))

    def close(self) -> None:
        self._opened.close()
        self._client = None

    def _connected(self) -> Any:
        with self._connecting:
            return self._connect()

    def _connect(self) -> Any:
        if self._client is None:
            try:
                from distributed import Client
            except ImportError:
                raise BadInput('Workers need dask. Install the extra: pip install ".[cluster]"') from None
            target = self.cluster
            if isinstance(target, int):
                from ambiguity_nlu.featurestore.compute.local_cluster import local_cluster

                target = self._opened.enter_context(local_cluster(target))
            if not isinstance(target, Client):
                try:
                    target = self._opened.enter_context(Client(target, timeout=CONNECT_SECONDS, set_as_default=False))
                except (OSError, ValueError) as error:
                    raise BadInput(f"No dask scheduler answers at {self.cluster}: {error}") from None
            if not target.nthreads():
                note("Waiting for the cluster's first worker.")
            self._client = target
        return self._client


def in_shard(texts: Collection[str], shard: Shard) -> list[bool]:
    """Which texts are a shard's: a stretch of their sorted order, so that shared prefixes stay together."""
    part, count = shard
    if count < 1 or not 0 <= part <= count:
        raise BadInput(f"Shard {part}/{count} does not exist. Number N shards from 0 or from 1, as in 2/8.")
    ordered, part = sorted(set(texts)), part % count
    own = set(ordered[len(ordered) * part // count : len(ordered) * (part + 1) // count])
    return [text in own for text in texts]


class _Opaque:
    """Keeps dask from searching a job's lists and tuples for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _work(function: Callable[[Any], Done], folder: Folder, job: _Opaque) -> Done | AmbiError:
    """A user's mistake is returned, as a worker would log a raised one with its traceback."""
    if not folder.exists:
        return StoreError(f"A worker cannot see {folder.path}. Keep the store on a file system that all workers share.")
    try:
        return function(job.value)
    except AmbiError as error:
        return error
