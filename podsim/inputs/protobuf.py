"""Protobuf's classes for a format, made from a table of its fields, so that no generated code is needed."""

from collections.abc import Mapping
from typing import Any

from podsim.inputs.errors import InputError


def message_classes(
    messages: Mapping[str, Mapping[str, tuple[int, str]]], who: str, extra: str
) -> dict[str, Any]:
    """Each field has a number and a type, which may follow `repeated` or `oneof`. A oneof is `value`."""
    try:
        from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    except ImportError:
        raise InputError(f"{who} protobuf; install it with `pip install 'podsim[{extra}]'`") from None

    file = descriptor_pb2.FileDescriptorProto(name=f"{extra}.proto", syntax="proto3")
    for name, fields in messages.items():
        described = file.message_type.add(name=name)
        for key, (number, spelled) in fields.items():
            label, _, kind = spelled.rpartition(" ")
            field = described.field.add(name=key, number=number)
            field.label = field.LABEL_REPEATED if label == "repeated" else field.LABEL_OPTIONAL
            if kind in messages:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            if label == "oneof":
                field.oneof_index = 0
        if any(spelled.startswith("oneof") for _, spelled in fields.values()):
            described.oneof_decl.add(name="value")
    return dict(message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))
