"""What all tables share."""

import importlib
import pkgutil

from sqlalchemy import BigInteger, Column, ForeignKey, Integer, MetaData

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)

# SQLite numbers rows by itself only in a column of the type INTEGER.
Key = BigInteger().with_variant(Integer(), "sqlite")


def conversation_column() -> Column[int]:
    """The first column of a table whose rows belong to a conversation, and go with it."""
    owner = ForeignKey("conversations.key", ondelete="CASCADE")
    return Column("conversation", Key, owner, primary_key=True, autoincrement=False)


def whole_schema() -> MetaData:
    store = importlib.import_module("ctxd.store")
    for module in pkgutil.iter_modules(store.__path__):
        importlib.import_module(f"ctxd.store.{module.name}")
    return metadata
