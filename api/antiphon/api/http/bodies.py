"""Reads a request's JSON body."""

from pydantic import BaseModel
from starlette.requests import Request

from antiphon.api.protocol import limits
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.parsing import parse_body


async def read_body[M: BaseModel](request: Request, model: type[M], *, optional: bool = False) -> M:
    body = await read_bytes(request, limits.MAX_COMMAND_BYTES)
    return parse_body(b"{}" if optional and not body else body, model)


async def read_bytes(request: Request, most: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            message = f"The request's body is over the limit of {most} bytes."
            raise ProtocolError("message_too_large", message)
    return bytes(body)
