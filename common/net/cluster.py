"""Reach one party's own Dask cluster. Dask runs pickled code, so two parties never share one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from hushkit.common.errors import Error, UsageError
from hushkit.common.host.requirements import require_module

_CONNECT_SECONDS = 15
_WORKER_SECONDS = 60

Result = TypeVar("Result")


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client

    def workers(self) -> list[str]:
        """The workers' addresses, once there is at least one."""
        try:
            self.client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise UsageError("the Dask cluster has no workers") from None
        return sorted(self.client.nthreads())

    def call(self, worker: str, function: Callable[..., Result], *arguments: object) -> Result:
        """Run a quick function in one worker's process, outside the task queue.

        A parameter named `dask_worker` is given that worker.
        """
        try:
            result: Result = self.client.run(function, *arguments, workers=[worker])[worker]
        except Error:
            raise
        except Exception as error:
            raise Error(
                f"a Dask worker failed: {type(error).__name__}",
                hint=f"{worker} said: {error}. It needs this same version of Hushkit.",
            ) from error
        return result


@contextmanager
def open_cluster(address: str) -> Iterator[Cluster]:
    """A `tls://` address takes its certificates from Dask's own configuration."""
    # Without an address, Dask would start a cluster of its own on a public interface.
    if not address.strip():
        raise UsageError("--cluster needs the address of a Dask scheduler")
    distributed = require_module("distributed", extra="cluster")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UsageError(
            f"cannot reach a Dask scheduler at {address}: {error}",
            hint="Write its address as it printed it, such as tcp://10.0.0.5:8786.",
        ) from error
    try:
        yield Cluster(client)
    finally:
        client.close()
