"""Erases a tenant. If it is interrupted, running it again finishes the work."""

from ctxd.conversations.registry import Conversations
from ctxd.errors import Aborted
from ctxd.store import tenants


def erase_tenant(conversations: Conversations, tenant: str) -> int:
    """Returns how many conversations it had."""
    database = conversations.database
    with database.reading() as connection:
        ids = tenants.conversation_ids(connection, tenant)
    erased = sum(conversations.delete(tenant, id, reclaim=False) for id in ids)
    with database.writing() as connection:
        if tenants.conversation_count(connection, tenant):
            problem = (
                "The tenant is still writing. Revoke its tokens everywhere, and erase it again."
            )
            raise Aborted("TENANT_ACTIVE", problem)
        tenants.remove_rows(connection, tenant)
    database.reclaim(scrub=True)
    return erased
