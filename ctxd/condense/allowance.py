"""Caps what a tenant spends on summarisers, over all its conversations and daemons."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ctxd.errors import ResourceExhausted
from ctxd.settings.condense import CondenseSettings
from ctxd.store import allowances
from ctxd.store.database import Database

if TYPE_CHECKING:
    from sqlalchemy import Connection

_HOUR = 3600
_DAY = 24 * _HOUR


class Allowance:
    def __init__(
        self,
        database: Database,
        clock: Callable[[], float],
        tenant: str,
        settings: CondenseSettings,
    ) -> None:
        self._database, self._clock = database, clock
        self._tenant, self._settings = tenant, settings

    def start_automatic(self, connection: "Connection") -> None:
        """Raises, and so undoes the caller's transaction, if this hour's are used up."""
        used = allowances.use(connection, self._tenant, "automatic", self._period(_HOUR), 1)
        if used > self._settings.automatic_per_hour:
            problem = (
                "This hour's automatic summaries are used up: see condense.automatic_per_hour."
            )
            raise ResourceExhausted("SUMMARISER_CAPPED", problem)

    def spend(self, tokens: int, *, must_fit: bool) -> None:
        """Negative tokens give back what was set aside and not used."""
        if (cap := self._settings.tokens_per_day) is None:
            return
        with self._database.writing(concurrent=True) as connection:
            used = allowances.use(connection, self._tenant, "tokens", self._period(_DAY), tokens)
            if must_fit and used > cap:
                problem = "Today's tokens for summarisers are used up: see condense.tokens_per_day."
                raise ResourceExhausted("SUMMARISER_CAPPED", problem)

    def _period(self, seconds: int) -> int:
        return int(self._clock() // seconds)
