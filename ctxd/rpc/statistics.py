"""Statistics for calls that store nothing else."""

import logging

from ctxd.errors import CtxdError
from ctxd.rpc.core import Core

log = logging.getLogger(__name__)


def record_if_possible(
    core: Core, tenant: str, kind: str, tokens_saved: int, summary_tokens: int = 0
) -> None:
    """Blocks. A call that needs no database does not fail with it."""
    from ctxd.store import statistics

    try:
        with core.database.writing() as connection:
            statistics.record(connection, tenant, kind, tokens_saved, summary_tokens)
    except CtxdError as error:
        log.warning("A statistic was not stored: %s", error.reason)
