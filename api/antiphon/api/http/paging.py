"""Lists, a page at a time, in OpenAI's shape."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from antiphon.api.protocol.errors import ProtocolError, excerpt

DEFAULT_PAGE, MAX_PAGE = 20, 100


def check_query(request: Request, *known: str, any_text: Collection[str] = ()) -> None:
    for name, value in request.query_params.items():
        if name in any_text:
            continue
        if name not in known:
            param = excerpt(name)
            raise ProtocolError("unknown_parameter", f"'{param}' is not a known parameter.", param)
        if not value.isprintable():
            raise ProtocolError("invalid_value", f"'{name}' holds a control character.", name)


def paging(
    request: Request, *filters: str, any_text: Collection[str] = ()
) -> tuple[int, str | None]:
    check_query(request, "limit", "after", *filters, any_text=any_text)
    query = request.query_params
    limit = query.get("limit", str(DEFAULT_PAGE))
    if not (limit.isdecimal() and len(limit) < 9 and 1 <= int(limit) <= MAX_PAGE):
        raise ProtocolError("invalid_value", f"'limit' must be from 1 to {MAX_PAGE}.", "limit")
    return int(limit), query.get("after")


def page_of_all(request: Request, items: Iterable[dict[str, Any]]) -> Response:
    """For a short list that is read whole, in the order of its IDs."""
    limit, after = paging(request)
    return page([item for item in items if item["id"] > (after or "")], limit)


def page(items: Sequence[dict[str, Any]], limit: int) -> Response:
    data = items[:limit]
    first_id, last_id = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    ends = {"first_id": first_id, "last_id": last_id, "has_more": len(items) > limit}
    return JSONResponse({"object": "list", "data": data, **ends})
