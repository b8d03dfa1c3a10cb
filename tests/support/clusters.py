"""Real Dask clusters on loopback."""

import os
from contextlib import contextmanager

import distributed

from hushkit.common.net.identity import Identity


@contextmanager
def dask_cluster(workers, **options):
    with distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **options,
    ) as cluster:
        yield cluster


@contextmanager
def tls_cluster(workers, folder):
    """Yield a cluster, and an environment that configures Dask to reach it."""
    authority = Identity.authority("cluster")
    ca, cert, key = (str(folder / f"dask-{name}.pem") for name in ("ca", "cert", "key"))
    (folder / "dask-ca.pem").write_bytes(authority.certificate_pem)
    authority.issue().save(folder / "dask-cert.pem", folder / "dask-key.pem")
    files = {
        f"tls_{role}_{part}": path
        for role in ("client", "scheduler", "worker")
        for part, path in (("cert", cert), ("key", key))
    }
    security = distributed.Security(require_encryption=True, tls_ca_file=ca, **files)
    prefix = "DASK_DISTRIBUTED__COMM__TLS__"
    settings = {"CA_FILE": ca, "CLIENT__CERT": cert, "CLIENT__KEY": key}
    with dask_cluster(workers, security=security, protocol="tls") as cluster:
        yield cluster, os.environ | {prefix + name: path for name, path in settings.items()}
