"""How a feature that stores rows of its own keeps them in step with their conversation."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlalchemy import Connection


class RowOwner:
    """Each method runs inside the write transaction. Conversations are named by their keys."""

    def copy(self, connection: "Connection", source: int, target: int) -> None:
        """Give a fork its own copy of a conversation's rows."""

    def before_delete(self, connection: "Connection", key: int) -> None:
        """Remove what deleting the conversation's own rows would leave behind."""

    def redact(self, connection: "Connection", key: int) -> None:
        """A message is being erased: delete the rows that may quote it, such as summaries."""
