"""Reads a request's JSON body."""

from pydantic import BaseModel
from starlette.requests import Request

from antiphon.api.protocol import limits
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.parsing import parse_body


async def read_body[M: BaseModel](request: Request, model: type[M], *, optional: bool = False) -> M:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limits.MAX_COMMAND_BYTES:
            message = f"The request's body is over the limit of {limits.MAX_COMMAND_BYTES} bytes."
            raise ProtocolError("message_too_large", message)
    return parse_body(b"{}" if optional and not body else bytes(body), model)
