"""A visitor's own browser context, and the tabs in it."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Self

from hushkit.veil.browser.documents import join_modules
from hushkit.veil.formats.remoting import Resize
from hushkit.veil.publisher.remote.chromium import Chromium, DevToolsError, Fields, Listener

OUR_BLANK = "about:blank#veil"
AGENT = "veilAgent"
_QUALITY = 90
_HISTORY_ATTEMPTS = 100
_SECONDS_BETWEEN_ATTEMPTS = 0.03
_USUAL_SIZE = Resize(1280, 720)


@cache
def _agent_modules() -> str:
    return join_modules("remote/agent.js")


class Tab:
    def __init__(self, browser: Chromium, target: str, session: str) -> None:
        self.target = target
        self.casting = False
        self._browser = browser
        self._session = session
        self._size: Resize | None = None

    def call(self, method: str, **given: Any) -> asyncio.Future[Fields]:
        return self._browser.call(method, self._session, **given)

    async def evaluate(self, expression: str) -> Any:
        answer = await self.call(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True
        )
        if "exceptionDetails" in answer:
            raise DevToolsError("a script failed in the remote browser")
        return answer["result"].get("value")

    async def history(self) -> Fields:
        # Chromium refuses for the moment in which one document takes another's place.
        for _ in range(_HISTORY_ATTEMPTS):
            with suppress(DevToolsError):
                return await self.call("Page.getNavigationHistory")
            await asyncio.sleep(_SECONDS_BETWEEN_ATTEMPTS)
        raise DevToolsError("the tab has gone")

    def listen(self, listener: Listener) -> None:
        self._browser.listeners[self._session] = listener

    def resize(self, size: Resize) -> None:
        if size != self._size:
            self._size = size
            metrics = {"width": size.width, "height": size.height, "deviceScaleFactor": size.scale}
            self.call("Emulation.setDeviceMetricsOverride", **metrics, mobile=size.touch)
            self.call("Emulation.setTouchEmulationEnabled", enabled=size.touch, maxTouchPoints=10)

    def cast(self) -> None:
        """Send a frame now, and another after each change."""
        self.stop_casting()
        self.casting = True
        self.call("Page.startScreencast", format="jpeg", quality=_QUALITY, sendLastFrame=True)

    def stop_casting(self) -> None:
        if self.casting:
            self.casting = False
            self.call("Page.stopScreencast")

    def close(self) -> None:
        self.forget()
        self._browser.call("Target.closeTarget", targetId=self.target)

    def forget(self) -> None:
        self._browser.listeners.pop(self._session, None)


class Context:
    """Cookies, storage and a cache that are in memory only, and are one visitor's alone."""

    first_tab: Tab

    def __init__(self, browser: Chromium, identity: str, origins: Sequence[str]) -> None:
        self.browser = browser
        self._identity = identity
        self._agent = f"(() => {{const ORIGINS = {json.dumps(origins)};{_agent_modules()}}})()"

    @classmethod
    async def create(cls, browser: Chromium, origins: Sequence[str]) -> Self:
        identity = (await browser.call("Target.createBrowserContext"))["browserContextId"]
        context = cls(browser, identity, origins)
        try:
            await browser.call(
                "Browser.setDownloadBehavior", behavior="deny", browserContextId=identity
            )
            context.first_tab = await context.open_tab()
            await context.first_tab.evaluate("0")
        except BaseException:
            context.destroy()
            raise
        return context

    def listen(self, listener: Listener) -> None:
        self.browser.listeners[self._identity] = listener

    async def open_tab(self) -> Tab:
        created = await self.browser.call(
            "Target.createTarget", url=OUR_BLANK, browserContextId=self._identity, newWindow=True
        )
        return await self.attach(created["targetId"])

    async def attach(self, target: str) -> Tab:
        attached = await self.browser.call("Target.attachToTarget", targetId=target, flatten=True)
        tab = Tab(self.browser, target, attached["sessionId"])
        for domain in ("Page", "Runtime", "Inspector"):
            tab.call(f"{domain}.enable")
        tab.call("Runtime.addBinding", name=AGENT, executionContextName=AGENT)
        script = {"source": self._agent, "worldName": AGENT, "runImmediately": True}
        tab.call("Page.addScriptToEvaluateOnNewDocument", **script)
        # The chooser would show the publisher's files.
        tab.call("Page.setInterceptFileChooserDialog", enabled=True, cancel=True)
        tab.call("Emulation.setFocusEmulationEnabled", enabled=True)
        tab.resize(_USUAL_SIZE)
        return tab

    def destroy(self) -> asyncio.Future[Fields]:
        self.browser.listeners.pop(self._identity, None)
        return self.browser.call("Target.disposeBrowserContext", browserContextId=self._identity)
