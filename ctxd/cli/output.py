"""How commands print."""

import json

import click
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(message: Message, *, err: bool = False) -> None:
    fields = MessageToDict(
        message,
        preserving_proto_field_name=True,
        always_print_fields_with_no_presence=True,
        unquote_int64_if_possible=True,
    )
    click.echo(json.dumps(fields, ensure_ascii=False), err=err)
