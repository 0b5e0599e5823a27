"""Looking back: where a phrase went, and what a past turn sent."""

from ctxd.client.calls import Call, OnConversation, call, unary
from ctxd.messages import jsonio
from ctxd.v1 import trace_pb2 as pb


class TraceCalls(OnConversation):
    @unary
    def trace(
        self, phrase: str, *, offset: int = 0, limit: int = 0
    ) -> Call[pb.TracePhraseResponse]:
        """Each place where a phrase stands, whether the model sees it now, and when it left."""
        request = pb.TracePhraseRequest(
            conversation_id=self.id, phrase=jsonio.well_formed(phrase), offset=offset, limit=limit
        )
        return call(request, pb.TracePhraseResponse)

    @unary
    def turn(
        self, number: int = -1, *, revision: int = 0, with_request: bool = True
    ) -> Call[pb.GetTurnResponse]:
        """A past turn, with its `request` as it was sent. The first is 1, and the last -1."""
        request = pb.GetTurnRequest(conversation_id=self.id, with_request=with_request)
        if revision:
            request.revision = revision
        else:
            request.number = number
        return call(request, pb.GetTurnResponse)

    @unary
    def marks(self) -> Call[pb.GetMarksResponse]:
        """The refused turns, the undone cuts, and what `undo` and `redo` would do."""
        return call(pb.GetMarksRequest(conversation_id=self.id), pb.GetMarksResponse)

    @unary
    def message(
        self, key: str, *, turn: int = 0, max_characters: int = 0
    ) -> Call[pb.GetMessageResponse]:
        """One message as it was written, and as it is sent. `turn` is a past turn's revision."""
        request = pb.GetMessageRequest(
            conversation_id=self.id, key=key, turn=turn, max_characters=max_characters
        )
        return call(request, pb.GetMessageResponse)

    @unary
    def read_block(
        self, key: str, block: int, *, start: int = 0, limit: int = 0, turn: int = 0
    ) -> Call[pb.ReadBlockResponse]:
        """A stretch of a block's text as it was written, counted in characters."""
        request = pb.ReadBlockRequest(
            conversation_id=self.id, key=key, block=block, start=start, limit=limit, turn=turn
        )
        return call(request, pb.ReadBlockResponse)
