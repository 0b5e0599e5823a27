"""Every RPC, as a network caller who names the daemon's files and another tenant's things."""

import os
import random

import grpc
import pytest
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from benchmarks.calls import unlisted
from ctxd.contract import method_path
from ctxd.messages import jsonio
from ctxd.rpc.router import service_descriptors
from scripts.make_schema_fixture import body, fill, read_back

ROUNDS = int(os.environ.get("CTXD_TEST_FUZZ", "80")) // 8
METHODS = [method for service in service_descriptors() for method in service.methods]
# These go on until the caller gives up.
_WAITING = ("Watch", "Wait", "Condense")
_ON_DISK, _OF_OTHER, _SAID = "only-on-disk", "only-the-other-tenants", "only-in-a-message"
_NUMBERS = (0, 0, 0, 1, 1, 2, 5000, -1, 2**31 - 1)


def _filled(rng, message, values, depth=0):
    for field in message.DESCRIPTOR.fields:
        if rng.random() < (0.05 if field.name in values else 0.6) or depth > 3:
            continue
        holder = getattr(message, field.name)
        if field.message_type:
            _filled(rng, holder.add() if field.is_repeated else holder, values, depth + 1)
            continue
        value = rng.choice(_NUMBERS)
        if field.type in (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES):
            value = rng.choice(values.get(field.name, values["path"]))
            value = value.encode() if field.type == FieldDescriptor.TYPE_BYTES else value
        elif field.enum_type:
            value = rng.choice([*field.enum_type.values_by_number] * 3 + [99])
        elif field.type == FieldDescriptor.TYPE_DOUBLE:
            value = rng.choice([value, float("nan"), float("inf")])
        holder.append(value) if field.is_repeated else setattr(message, field.name, value)
    return message


def _outcome(channel, method, request, token):
    """The replies' bytes, and the error."""
    data, received = request.SerializeToString(), b""
    waits = method.name.startswith(_WAITING)
    replies = channel.stream_stream(method_path(method))(
        iter([data]), 0.05 if waits else 60, (("authorization", f"Bearer {token}"),)
    )
    try:
        for reply in replies:
            received += reply
    except grpc.RpcError as error:
        code = error.code().name
        assert code not in ("INTERNAL", "UNKNOWN", "UNAVAILABLE", "DATA_LOSS"), error.details()
        assert waits or code != "DEADLINE_EXCEEDED"
        return received, error.details()
    return received, ""


def _snapshot(*paths):
    files = [each for path in paths for each in (path, *path.rglob("*"))]
    return {file: file.is_file() and file.read_bytes() for file in files}


@pytest.mark.timeout(120 + 2 * ROUNDS)
def test_no_call_reaches_the_daemon_or_another_tenant(service, new_tenant, tmp_path, subtests):
    other, caller = new_tenant(), new_tenant()
    references = fill(other)
    private = other.conversation("private")
    private.prepare({"model": "gpt-4o", "messages": [{"role": "user", "content": _OF_OTHER}]})
    saved = private.offload(_OF_OTHER * 500).id
    other.conversation("task").pin(_OF_OTHER)
    other.send_rules({"style.md": _OF_OTHER})
    other.record_edit("a.txt", before="", after=_OF_OTHER)
    for name in ("AGENTS.md", ".clinerules", "a.txt"):
        (tmp_path / name).write_text(_ON_DISK)
    mine = caller.conversation("mine")
    own = [mine.offload("line\n" * 5000).id] * 3
    request = body(8)
    request["messages"][0]["content"] = _SAID * 500
    files = [str(tmp_path / "a.txt"), str(tmp_path / "new"), str(service.home.settings)]
    record = {"path": files[0], "record_source": "read_tool"}
    values = {
        "path": [*files, "a.txt", "style.md", "../a.txt", "", "\0"],
        "workspace": ["", str(tmp_path), str(tmp_path)],
        "conversation_id": ["mine", "mine", "mine", "task", "private"],
        "to_conversation_id": ["task", "private"],
        "request_id": [""],
        "json": [jsonio.to_text({"files_in_context": [record]})],
        "tenant": ["", other.tenant],
        "id": [saved, *references.values(), *own],
        "ids": [saved, *own],
        "reference": ["", references["summary"]],
        "model": ["gpt-4o", "gpt-4o", files[0]],
        "body": [jsonio.dumps(request).decode(), f'{{"messages": [{{"role": "{_SAID}"}}]}}'],
        "text": [_SAID],
        "pattern": ["only-", f"({_SAID}"],
        "query": ["only", _SAID],
        "name": ["context_grep", "context_list", "run"],
        "arguments": ['{"pattern": "only-"}', "{}"],
        "summariser": ["", "host"],
    }
    token, watched = service.token(caller.tenant), (tmp_path, service.home.settings)
    before = read_back(other, references), _snapshot(*watched, service.home.tokens)
    with grpc.insecure_channel(service.listen_address()) as channel:
        for method in METHODS:
            mine.prepare(body(12))
            with subtests.test(method.name):
                rng, kind = random.Random(method.name), GetMessageClass(method.input_type)
                for _ in range(ROUNDS):
                    reply, error = _outcome(channel, method, _filled(rng, kind(), values), token)
                    for secret in (_ON_DISK, _OF_OTHER):
                        assert secret.encode() not in reply + error.encode()
                    assert _SAID not in error
    assert (read_back(other, references), _snapshot(*watched, service.home.tokens)) == before
    assert service.health() == "SERVING"
    assert "only-" not in service.home.log.read_text()


def test_the_benchmark_times_every_call_and_command():
    assert not unlisted()
