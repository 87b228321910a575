"""Decodes the MessagePack that another process has sent, which may be anything."""

import functools
from typing import Annotated, Any, TypeVar, overload

import msgspec

T = TypeVar("T")

Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]


class Malformed(msgspec.DecodeError):
    """A route that lets this through answers 400."""


@overload
def decode(data: bytes | memoryview, kind: type[T]) -> T: ...
@overload
def decode(data: bytes | memoryview, kind: Any) -> Any: ...
def decode(data: bytes | memoryview, kind: Any) -> Any:
    try:
        return _decoder(kind).decode(data)
    except RecursionError:  # from skipping an unknown field
        raise Malformed("the message is malformed: it is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Malformed(f"the message is malformed: {str(error)[:200]}") from None


@functools.cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    """Making one for a union costs more than most messages do."""
    return msgspec.msgpack.Decoder(kind)
