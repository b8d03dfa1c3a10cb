"""How every service says that it is ready, reloads and ends."""

import asyncio
import signal
from collections.abc import Callable, Sequence

from hushkit.common.console.messages import note, report_error
from hushkit.common.errors import Error
from hushkit.common.host.children import READY_PREFIX


async def run_until_stopped(url: str | None, reloads: Sequence[Callable[[], None]] = ()) -> None:
    """Announce `url`, call each of `reloads` on SIGHUP, and return on SIGTERM or SIGINT."""
    loop = asyncio.get_running_loop()
    stopped = asyncio.Event()

    def reload_all() -> None:
        for reload in reloads:
            try:
                reload()
            except Error as error:
                report_error(error)

    loop.add_signal_handler(signal.SIGTERM, stopped.set)
    loop.add_signal_handler(signal.SIGINT, stopped.set)
    loop.add_signal_handler(signal.SIGHUP, reload_all)
    # Only now, since whoever waits for this line may signal at once.
    if url is not None:
        note(f"{READY_PREFIX}{url}")
    await stopped.wait()
