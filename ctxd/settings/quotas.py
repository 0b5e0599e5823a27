"""The [quotas] section: caps on a tenant's network callers. Zero is no cap."""

from typing import Annotated

from msgspec import Meta

from ctxd.settings.section import Section

_Cap = Annotated[int, Meta(ge=0, le=2**40)]


class QuotaSettings(Section, frozen=True):
    # Both are for one daemon, and leave room in its queue for other tenants.
    max_calls: _Cap = 128
    max_streams: _Cap = 512
    # MiB of everything that the tenant has in the database.
    max_storage_mb: _Cap = 0
