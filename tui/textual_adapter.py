"""Every private name of Textual that Sluice uses, behind public ones.

They can change in any release, so pyproject.toml bounds Textual to one minor version. Before raising that bound, run
tests/tui/test_textual_adapter.py, which checks that each name exists and that no other module uses one.
"""

import os
import signal
from collections.abc import Iterator, Mapping

from textual._compositor import CompositorUpdate
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.binding import Binding
from textual.driver import Driver
from textual.drivers.linux_driver import LinuxDriver
from textual.geometry import Region
from textual.message import Message
from textual.widget import Widget

from sluice.tui.streams import FOREGROUND_POLL_SECONDS, is_in_background

__all__ = [
    "BareApp",
    "CompositorUpdate",
    "QuietDriver",
    "XTermParser",
    "bindings",
    "display",
    "rebind",
    "writable_region",
]


class BareApp(App[None], inherit_css=False, inherit_bindings=False):
    """An app without Textual's tooltips, toasts, colour filters and crash report."""

    def __init__(self, driver_class: type[Driver]) -> None:
        super().__init__(driver_class=driver_class, ansi_color=True)
        self.fault: Exception | None = None  # What ended the app.
        self._disable_tooltips = self._disable_notifications = True
        self._filters.clear()  # Themes name their colours exactly, and NO_COLOR has a theme of its own.

    def get_css_variables(self) -> dict[str, str]:
        """None, as there is no style sheet: parsing one would be a twentieth of the start."""
        return {}

    def write(self, sequence: str) -> None:
        """Send a control sequence to the terminal."""
        if self._driver:
            self._driver.write(sequence)

    def _handle_exception(self, error: Exception) -> None:
        """Keep the error and exit. Textual's own report prints local variables, which may hold keys or private text."""
        self.fault = self.fault or error
        self.exit()


class QuietDriver(LinuxDriver):
    """A driver that asks the terminal only for the reports that Sluice uses, and handles signals on the event loop."""

    has_terminal = False  # False while an editor or the shell has the terminal.
    signals: frozenset[int] = frozenset()  # Those that have come, and that the event loop has not got to yet.

    def _sigtstp_application(self, *_: object) -> None:
        if self._auto_restart:
            self.defer(signal.SIGTSTP)
        else:  # An editor has the terminal.
            os.kill(os.getpid(), signal.SIGSTOP)

    def _sigcont_application(self, *_: object) -> None:
        if self._auto_restart:
            self.defer(signal.SIGCONT)

    def defer(self, number: int) -> None:
        """A handler can interrupt any code, another handler included, so it leaves the work to the event loop."""
        self.signals |= {number}
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self.follow_signals)

    def follow_signals(self) -> None:
        if not self.signals or self._app._exit or not self._auto_restart:
            return
        if is_in_background():
            self._loop.call_later(FOREGROUND_POLL_SECONDS, self.follow_signals)
            return
        if self.has_terminal:  # Also for SIGCONT, as SIGSTOP gives no chance to leave.
            self.suspend_application_mode()
        signals, self.signals = self.signals, frozenset()
        self._must_signal_resume = True
        if signal.SIGCONT in signals:  # Their order is lost, and a stop that nobody ends would be a hang.
            self.resume_application_mode()
        else:
            os.kill(os.getpid(), signal.SIGSTOP)

    def send_message(self, message: Message) -> None:
        self._loop.call_soon_threadsafe(self._app.post_message, message)

    def _enable_mouse_support(self) -> None:
        self.write("\x1b[?1000h\x1b[?1002h\x1b[?1006h")  # Clicks and drags. Mere movement would wake us for nothing.

    def _disable_mouse_support(self) -> None:
        self.write("\x1b[?1002l\x1b[?1000l\x1b[?1006l")

    def _query_in_band_window_resize(self) -> None:
        """Ask nothing: SIGWINCH is enough, and the mouse then reports cells, not pixels."""


def bindings(widget: Widget) -> Iterator[Binding]:
    """A widget's bindings, with the keys that are in force."""
    return (binding for _, binding in widget._bindings)


def rebind(widget: Widget, keys: Mapping[str, str]) -> None:
    """Give a widget's bindings other keys, by their ids."""
    widget._bindings.apply_keymap(keys)


def writable_region(widget: Widget) -> Region | None:
    """A widget's region, if all of it is on the screen and may be written to now."""
    app = widget.app
    if app._exit or app._batch_count or not (placed := app.screen._compositor.visible_widgets.get(widget)):
        return None
    region, clip = placed
    return region if clip.contains_region(region) else None


def display(widget: Widget, update: CompositorUpdate) -> None:
    """Write an update to the terminal at once, without compositing the screen."""
    widget.app._display(widget.app.screen, update)  # type: ignore[arg-type]
