from contextlib import contextmanager

from support.driver_kit import Kit
from support.local_cluster import local_cluster


@contextmanager
def kit(folder):
    with local_cluster(folder) as client:
        yield Kit("dask", {"client": client}, lambda path: {"client": client, "workspace": path})
