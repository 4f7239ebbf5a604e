"""Reads the query strings of the records' routes."""

import re
from collections.abc import Collection
from datetime import UTC, datetime

from starlette.requests import Request

from antiphon.api.http.paging import paging
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.api.records.queries import Search

MAX_METADATA_FILTERS = 16
_METADATA = re.compile(r"metadata\[(.*)\]", re.DOTALL)
_FILTERS = "created_after", "created_before", "status", "order"
_UNIX_S = re.compile(r"[0-9]{1,11}(\.[0-9]+)?")
# An unescaped "+" in a URL arrives as a space.
_LOST_PLUS = re.compile(r"(:\d\d(?:\.\d+)?) (\d\d(?::?\d\d)?)$")


def read_search(request: Request) -> tuple[Search, int, str | None]:
    """Also returns the page's limit and cursor."""
    query = request.query_params
    names = {name: found[1] for name in query if (found := _METADATA.fullmatch(name))}
    if len(names) > MAX_METADATA_FILTERS:
        message = f"At most {MAX_METADATA_FILTERS} 'metadata' filters may be given."
        raise ProtocolError("invalid_value", message, "metadata")
    for name in query:
        if name.startswith("metadata") and name not in names:
            message = "Filter by metadata as metadata[KEY]=VALUE."
            raise ProtocolError("unknown_parameter", message, excerpt(name))
        if len(query.getlist(name)) > 1:
            param = excerpt(name)
            raise ProtocolError("invalid_value", f"'{param}' is given more than once.", param)
    limit, after = paging(request, *_FILTERS, any_text=names)
    status = choice(request, "status", ("active", "closed"))
    search = Search(
        from_unix_ms=_unix_ms(request, "created_after"),
        until_unix_ms=_unix_ms(request, "created_before"),
        active=None if status is None else status == "active",
        metadata={key: query[name] for name, key in names.items()},
        oldest_first=choice(request, "order", ("asc", "desc")) == "asc",
    )
    return search, limit, after


def choice(request: Request, name: str, allowed: Collection[str]) -> str | None:
    if (value := request.query_params.get(name)) is None:
        return None
    if (value := value.strip().lower()) not in allowed:
        raise ProtocolError("invalid_value", f"'{name}' must be {' or '.join(allowed)}.", name)
    return value


def _unix_ms(request: Request, name: str) -> int | None:
    if (value := request.query_params.get(name)) is None:
        return None
    value = value.strip().upper()
    # Eight digits are a date: as seconds, they would be in the early 1970s.
    if _UNIX_S.fullmatch(value) and not re.fullmatch(r"20\d{6}", value):
        return round(1000 * float(value))
    try:
        if len(value) > 8 and value.isdecimal():
            raise ValueError
        moment = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+\2", value))
        return round(1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    except ValueError:
        message = (
            f"'{name}' must be Unix seconds or ISO 8601, such as 2027-01-31 or "
            f"2027-01-31T09:00:00+01:00, and not '{excerpt(value)}'."
        )
        raise ProtocolError("invalid_value", message, name) from None
