"""What a server keeps from one term to the next, and whether it leads just now."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from offerkit.files.settings import SettingsFile
from offerkit.service.access import Tokens
from offerkit.service.inbox import BusyError
from offerkit.service.sign_in import SignIn

if TYPE_CHECKING:
    from offerkit.service.api.context import Context


class Front:
    def __init__(
        self, settings: SettingsFile, admin_token: str, paused: bool, shared: bool = False
    ) -> None:
        self.settings = settings
        self.admin_token = admin_token
        self.tokens = Tokens(admin_token, settings.server)
        self.sign_in = SignIn()
        self.paused = paused
        self.shared = shared  # Whether other servers may use its database.
        self.context: Context | None = None  # Of the term under way.
        self.changing = threading.Lock()  # So that a term that begins misses no reload.
        self.terms = 0
        self.stopping = False
        self.leader: str | None = None  # Another server's address.
        self.database_trouble: str | None = None  # In reading or renewing the lease.
        self.why_cold: Callable[[], str | None] = lambda: "it is starting"

    def stop(self) -> None:
        """It takes no lock, so signal handlers may use it."""
        self.stopping = True
        if context := self.context:
            context.loop.stop()

    def leading(self) -> "Context | None":
        context = self.context
        return context if context and context.loop.leads() else None

    def must_lead(self) -> "Context":
        if context := self.leading():
            return context
        raise BusyError(self._why_not_leading())

    def _why_not_leading(self) -> str:
        if self.leader:
            return f"this server stands by; the leader is {self.leader}"
        if self.stopping:
            return "the server is stopping"
        return self.database_trouble or "no server leads just now"

    def unhealthy(self) -> str | None:
        context = self.context
        return context.loop.unhealthy() if context else None

    def unready(self, standby_counts: bool) -> str | None:
        if context := self.leading():
            return self.database_trouble or context.loop.unready()
        if self.stopping or not standby_counts:
            return self._why_not_leading()
        cold = self.why_cold()
        return self.database_trouble or (cold and f"this server is not warm: {cold}")
