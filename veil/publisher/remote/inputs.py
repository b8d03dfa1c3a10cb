"""Replay a visitor's input in a tab."""

import json
from collections.abc import Awaitable

from hushkit.veil.formats.remoting import ALT, CONTROL, META, SHIFT, Event, Input, Key, Mouse, Touch
from hushkit.veil.publisher.remote.tabs import Tab

_BUTTON_BITS = {"none": 0, "left": 1, "right": 2}
_V, _INSERT = 86, 45
# Says whether the page left the pasting to the browser.
_OFFER_PASTE = """(text => {
  let field = document.activeElement ?? document.body, inner;
  while ((inner = (field.shadowRoot ?? field.contentDocument)?.activeElement)) field = inner;
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  const how = { clipboardData, bubbles: true, cancelable: true, composed: true };
  return field.dispatchEvent(new ClipboardEvent("paste", how));
})"""


def merged(earlier: Event, later: Event) -> Event | None:
    """One event that stands for two in a row, so that a slow page does not fall behind."""
    if isinstance(earlier, Mouse) and isinstance(later, Mouse):
        same = (earlier.action, earlier.button) == (later.action, later.button)
        if same and later.action == "mouseWheel":
            later.dx += earlier.dx
            later.dy += earlier.dy
            return later
        # A drag keeps its path, which a drawing or a drop target needs.
        return later if same and (later.action, later.button) == ("mouseMoved", "none") else None
    return None


def replay(tab: Tab, event: Input) -> Awaitable[object]:
    if isinstance(event, Mouse):
        return tab.call(
            "Input.dispatchMouseEvent",
            type=event.action,
            x=event.x,
            y=event.y,
            button=event.button,
            buttons=0 if event.action == "mouseReleased" else _BUTTON_BITS[event.button],
            clickCount=event.clicks,
            modifiers=event.modifiers,
            deltaX=event.dx,
            deltaY=event.dy,
        )
    if isinstance(event, Touch):
        points = [{"id": number, "x": x, "y": y} for number, x, y in event.points]
        return tab.call("Input.dispatchTouchEvent", type=event.action, touchPoints=points)
    if isinstance(event, Key):
        return _press(tab, event)
    if event.action == "compose":
        end = len(event.text.encode("utf-16-le")) // 2
        return tab.call(
            "Input.imeSetComposition", text=event.text, selectionStart=end, selectionEnd=end
        )
    if event.action == "insert":
        return tab.call("Input.insertText", text=event.text)
    return _paste(tab, event.text)


def _pastes(key: Key) -> bool:
    chord = key.modifiers & (CONTROL | META) and not (key.modifiers & ALT and key.text)
    by_letter = chord and (key.number == _V or key.key.lower() == "v")
    return bool(
        by_letter or key.key == "Paste" or (key.modifiers & SHIFT and key.number == _INSERT)
    )


async def _press(tab: Tab, key: Key) -> None:
    # All contexts share one clipboard, so this would show what another visitor has copied.
    if _pastes(key):
        return
    modifiers = key.modifiers
    if key.text and key.text != "\r":
        modifiers &= SHIFT
    elif modifiers & META:
        # A Mac's Command key, for a browser that expects Control.
        modifiers = modifiers & ~META | CONTROL
    await tab.call(
        "Input.dispatchKeyEvent",
        type=("keyDown" if key.text else "rawKeyDown") if key.down else "keyUp",
        key=key.key,
        code=key.code,
        windowsVirtualKeyCode=key.number,
        text=key.text if key.down else "",
        modifiers=modifiers,
        autoRepeat=key.repeat,
    )


async def _paste(tab: Tab, text: str) -> None:
    if await tab.evaluate(f"{_OFFER_PASTE}({json.dumps(text)})"):
        await tab.call("Input.insertText", text=text)
