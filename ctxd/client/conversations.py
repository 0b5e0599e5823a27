"""Conversations: turns, usage, pins, forks and history."""

from collections.abc import Callable, Coroutine
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar, Unpack, overload

from ctxd.client.bodies import (
    Body,
    MoreOptions,
    fit_options,
    fitted_of,
    model_request,
    snapshot,
)
from ctxd.client.calls import Awaiting, Blocking, Call, OnConversation, call, new_request_id, unary
from ctxd.client.fitted import Fitted
from ctxd.client.models import ErrorLike, error_and_status
from ctxd.client.paths import PathLike, path_text, root_text
from ctxd.client.pieces import pieces_of
from ctxd.client.sdk_values import request_of
from ctxd.client.sent import SentHistory, frozen
from ctxd.client.transport import AsyncTransport, Transport
from ctxd.errors import InvalidArgument
from ctxd.limits import MAX_REQUEST_BYTES
from ctxd.messages import jsonio
from ctxd.v1 import conversation_pb2 as pb
from ctxd.v1.message_pb2 import Continuation

_Blocking = TypeVar("_Blocking", bound=Blocking)
_Awaiting = TypeVar("_Awaiting", bound=Awaiting)
_Whole = Callable[[], Call[Fitted]] | None


class ConversationListCalls:
    @unary
    def conversations(
        self, page_size: int = 0, page_token: str = "", *, workspace: PathLike | None = None
    ) -> Call[pb.ListConversationsResponse]:
        """A page of the stored conversations, in the order of their ids.

        With a `workspace`: those in that folder or below it, the one with the newest turn first.
        """
        request = pb.ListConversationsRequest(
            page_size=page_size, page_token=page_token, workspace=root_text(workspace)
        )
        return call(request, pb.ListConversationsResponse)


class TurnCalls(OnConversation):
    # The last turn that this handle prepared.
    _turn = 0
    _sent: SentHistory | None = None
    _transport: Transport | AsyncTransport

    @unary
    def prepare(
        self,
        body: Body,
        window: int | None = None,
        max_output: int | None = None,
        dialect: str | None = None,
        *,
        model: str | None = None,
        append_since: int = 0,
        dry_run: bool = False,
        endpoint: str = "",
        **options: Unpack[MoreOptions],
    ) -> Call[Fitted]:
        """The request to send for this turn. Raises `CannotFit` if what must stay is too large.

        `body` holds the whole history; or, with `append_since=fitted.revision`, only the messages
        that came after that turn's.
        """
        body, request_id = snapshot(body), new_request_id()
        sent = None
        if isinstance(body, dict) and not append_since:
            sent = frozen(request_of(body), self._transport.sent.get(self.id) or self._sent)

        def sending(
            form: Body | Continuation, whole: _Whole = None, id: str = request_id
        ) -> Call[Fitted]:
            request = pb.PrepareRequest(
                conversation_id=self.id,
                request=model_request(form, model, dialect),
                options=fit_options(body, window, max_output, options),
                append_since=append_since,
                validate_only=dry_run,
                request_id=id if append_since or isinstance(body, dict) else "",
                endpoint=endpoint,
                workspace=path_text(self.workspace),
            )
            return Call(request, fitted, whole=whole)

        def fitted(data: bytes) -> Fitted:
            reply = pb.PrepareResponse.FromString(data)
            self._turn = self._turn if dry_run else reply.revision
            if sent and reply.history_key:
                self._sent = sent.history(request_id, reply.history_key)
                self._transport.sent.put(self.id, self._sent)
            return fitted_of(body, reply, reply.revision)

        def sending_whole(whole: dict[str, Any]) -> Call[Fitted]:
            one = sending(whole)
            if one.request.ByteSize() <= MAX_REQUEST_BYTES:
                return one
            calls = [sending(piece, id=id) for id, piece in pieces_of(whole, request_id)] or [one]
            return replace(calls[-1], before=calls[:-1])

        if sent and (continuation := sent.continuation()):
            return sending(continuation, lambda: sending_whole(sent.whole))
        return sending_whole(sent.whole) if sent else sending(body)

    @unary
    def record_usage(
        self, usage: Any = None, *, input_tokens: int | None = None, turn: int = 0
    ) -> Call[pb.RecordUsageResponse]:
        """Give the provider's count of the last prepared request, to anchor later counts.

        `usage` is its usage object or whole response, as a dict or as its SDK's object.
        `input_tokens` must include cached tokens, which Anthropic's field of that name leaves out.
        """
        if (usage is None) == (input_tokens is None):
            raise InvalidArgument("MALFORMED_USAGE", "Give either usage or input_tokens.")
        request = pb.RecordUsageRequest(conversation_id=self.id, turn=turn or self._turn)
        if isinstance(count := input_tokens if usage is None else usage, int):
            request.input_tokens = count
        else:
            request.usage_json = usage if isinstance(usage, bytes) else jsonio.dumps(usage)
        return call(request, pb.RecordUsageResponse)

    @unary
    def report_error(
        self, error: ErrorLike, status: int | None = None, *, turn: int = 0
    ) -> Call[pb.ReportErrorResponse]:
        """Give the provider's error for the last prepared request: an exception, a dict or text.

        If the reply says `retry`, prepare again: the request will be smaller.
        """
        text, status = error_and_status(error, status)
        request = pb.ReportErrorRequest(
            conversation_id=self.id, turn=turn or self._turn, text=text, status=status
        )
        return call(request, pb.ReportErrorResponse)

    @unary
    def pin(
        self, text: str | None = None, *, message: str | int | None = None, name: str = ""
    ) -> Call[str]:
        """Keep a text, or a message by id or index, in every request. Returns the pin's id.

        A text with a `name` takes the place of the one that was pinned under that name.
        """
        request = pb.PinRequest(conversation_id=self.id, name=name)
        if isinstance(message, int):
            request.message_index = message
        elif message is not None:
            request.message_id = message
        else:
            request.text = jsonio.well_formed(text or "")
        return call(request, pb.PinResponse).then(lambda reply: reply.id)

    @unary
    def unpin(self, pin: str) -> Call[bool]:
        """Remove a pin, by its id, its name or its text. Returns whether there was one."""
        request = pb.UnpinRequest(conversation_id=self.id, pin=jsonio.well_formed(pin))
        return call(request, pb.UnpinResponse).then(lambda reply: reply.removed)

    # `unary` cannot say that a result has the type of the handle.
    @overload
    def fork(self: _Blocking, new_id: str) -> _Blocking: ...  # type: ignore[misc]
    @overload
    def fork(self: _Awaiting, new_id: str) -> Coroutine[Any, Any, _Awaiting]: ...  # type: ignore[misc]
    def fork(self: Any, new_id: str) -> Any:
        """Copy the conversation, and return a handle on the copy."""
        return self._fork(new_id)

    @unary
    def _fork(self, new_id: str) -> Call[Any]:
        request = pb.ForkRequest(
            conversation_id=self.id, new_conversation_id=new_id, request_id=new_request_id()
        )

        def handle(_: pb.ForkResponse) -> Any:
            fork = copy(self)
            fork.id, fork._sent = new_id, None
            return fork

        return call(request, pb.ForkResponse).then(handle)

    @unary
    def undo(self, cut: int = 0) -> Call[pb.UndoResponse]:
        """Go back to the plan before the last cut or condensation, if that is `cut`."""
        request = pb.UndoRequest(conversation_id=self.id, request_id=new_request_id(), cut=cut)
        return call(request, pb.UndoResponse)

    @unary
    def redo(self, cut: int = 0) -> Call[pb.RedoResponse]:
        """Take back the last undo."""
        request = pb.RedoRequest(conversation_id=self.id, request_id=new_request_id(), cut=cut)
        return call(request, pb.RedoResponse)

    @unary
    def reset_learning(self) -> Call[bool]:
        """Forget the limits and counts that were learned. Returns whether there were any."""
        request = pb.ResetLearningRequest(conversation_id=self.id)
        return call(request, pb.ResetLearningResponse).then(lambda reply: reply.was_reset)

    @unary
    def describe(self) -> Call[pb.GetConversationResponse]:
        """The window as it is now, the pins, and what was `learned`."""
        return call(pb.GetConversationRequest(conversation_id=self.id), pb.GetConversationResponse)

    @unary
    def history(
        self,
        *,
        window: bool = False,
        offset: int = 0,
        limit: int = 0,
        max_characters: int = 0,
        turn: int = 0,
    ) -> Call[pb.GetHistoryResponse]:
        """A page of the full history, or with `window` of what the model sees.

        `turn` is the revision of a past turn, for the messages as they stood then.
        """
        request = pb.GetHistoryRequest(
            conversation_id=self.id,
            window=window,
            offset=offset,
            limit=limit,
            max_characters=max_characters,
            turn=turn,
        )
        return call(request, pb.GetHistoryResponse)

    @unary
    def delete(self) -> Call[bool]:
        """Erase the conversation. Returns whether there was one."""
        self._transport.sent.put(self.id, None)
        request = pb.DeleteConversationRequest(conversation_id=self.id)
        return call(request, pb.DeleteConversationResponse).then(lambda reply: reply.deleted)
