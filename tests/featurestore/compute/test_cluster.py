import os
import signal
import threading
import time

import pytest

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.engine import checkpoint
from tests.plain import assert_close

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
PROMPTS = [f"Prompt number {number}, long enough to take a moment. " * 4 for number in range(600)]


@pytest.fixture(scope="module")
def cluster():
    from ambiguity_nlu.featurestore.compute.local_cluster import local_cluster

    with local_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        client.run(exec, "import ambiguity_nlu.featurestore.engine.states")
        yield client


def listening():
    """This process's open ports."""
    import psutil

    return {
        f"tls://{each.laddr.ip}:{each.laddr.port}"
        for each in psutil.Process().net_connections()
        if each.status == "LISTEN"
    }


def test_the_only_open_ports_are_on_loopback_and_need_the_clusters_key(cluster):
    nannies = {nanny.address for nanny in cluster.cluster.workers.values()}
    assert listening() == {cluster.scheduler.address, *nannies}
    assert cluster.run(listening) == {address: {address} for address in cluster.nthreads()}
    assert all(address.startswith("tls://127.0.0.1:") for address in (*listening(), *cluster.nthreads()))
    with pytest.raises(OSError, match=r"(?i)certificate"):
        distributed.Client(cluster.scheduler.address, security=distributed.Security.temporary(), timeout=1)


def test_extract_and_generate_equal_one_process(ambi, cluster, store, tiny, tmp_path, monkeypatch):
    (tmp_path / "contexts.txt").write_text("\n".join(prompt[:20] for prompt in PROMPTS[:12]))
    commands = [["extract", "sample"], ["generate", tmp_path / "contexts.txt", "-n", 3, "--max-new-tokens", 5]]
    alone = FeatureStore(tmp_path / "alone")
    for command in commands:
        assert ambi(*command, "--model", tiny("llama"), "--store", alone.path).exit_code == 0
    monkeypatch.delattr(checkpoint, "load")  # The process that hands out the work loads no model.
    key = {"key": cluster.security.tls_client_key, "cert": cluster.security.tls_client_cert}
    with dask.config.set({"distributed.comm.tls.ca-file": key["cert"], "distributed.comm.tls.client": key}):
        for command in commands:
            assert ambi(*command, "--model", tiny("llama"), "--cluster", cluster.scheduler.address).exit_code == 0
    for query in ("SELECT * EXCLUDE (vector) FROM features ORDER BY ALL", "FROM generations ORDER BY ALL"):
        assert len(store.sql(query)) > 0
        assert store.sql(query).equals(alone.sql(query))


def test_a_workers_error_is_the_usual_message(cluster, store, tiny):
    with pytest.raises(BadInput, match=r"Prompt 3 .* 601 tokens"):
        FeatureStore(store.path, cluster=cluster).extract(["a", "b", "c" * 600], tiny("llama"))


def test_a_killed_worker_changes_nothing(cluster, store, tiny, tmp_path):
    victim, held = next(iter(cluster.run(os.getpid).values())), []

    def kill_after_the_first_commit():
        while not store.index.log.listed():
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)
        held.append(store.sql("SELECT count(*) FROM prompts").item())

    (killer := threading.Thread(target=kill_after_the_first_commit, daemon=True)).start()
    assert FeatureStore(store.path, cluster=cluster).extract(PROMPTS, tiny("llama")).computed == 600
    killer.join()
    assert 0 < held[0] < 600
    assert store.sql("SELECT count(*) FROM activations").item() == 600 * 4
    expected = FeatureStore(tmp_path / "alone").activations(PROMPTS, tiny("llama"))
    assert_close(store.activations(PROMPTS, tiny("llama")), expected)
    assert store.counts.computed == 0


@pytest.mark.parametrize("first", [0, 1])
def test_shards_cover_everything_once(store, tiny, first):
    counts = [store.extract(PROMPTS[:10], tiny("gpt2"), shard=(part, 3)) for part in range(first, first + 3)]
    assert sorted((each.computed, each.reused) for each in counts) == [(3, 0), (3, 0), (4, 0)]
    assert store.extract(PROMPTS[:10], tiny("gpt2")).computed == 0
