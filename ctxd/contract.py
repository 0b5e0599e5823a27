"""What the daemon and the client both read from the protos."""

from functools import cache
from typing import Any

from google.protobuf.descriptor import MethodDescriptor

from ctxd.errors import InvalidArgument

ERROR_DOMAIN = "ctxd"


def method_path(method: MethodDescriptor) -> str:
    return f"/{method.containing_service.full_name}/{method.name}"


@cache
def enum_words(enum: Any, number: int) -> str:
    """A value without its prefix, in lower case: DIALECT_OPENAI_CHAT is "openai_chat"."""
    if number not in enum.values():
        problem = f"{number} is not a {enum.DESCRIPTOR.name} that this version of ctxd knows."
        raise InvalidArgument("UNKNOWN_ENUM_VALUE", problem)
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return str(enum.Name(number)).removeprefix(prefix).lower()


@cache
def enum_value(enum: Any, words: str) -> Any:
    """The reverse of `enum_words`."""
    return enum.Value(enum.Name(0).removesuffix("UNSPECIFIED") + words.upper().replace("-", "_"))
