"""A Dask cluster of worker processes that listens only on 127.0.0.1."""

from contextlib import contextmanager


@contextmanager
def local_cluster(folder, workers=1):
    from distributed import Client, LocalCluster

    # With no dashboard each part still serves HTTP, by default on every address.
    loopback = "127.0.0.1:0"
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": loopback},
            local_directory=str(folder),
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
