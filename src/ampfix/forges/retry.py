"""How long to wait before trying again, and when to give up."""

import math
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from time import sleep, time

TRIES = 5
LONGEST_WAIT = 120.0
"""In seconds. A forge that asks for more is not waited for."""

_FIRST_RATE_LIMIT_WAIT = 60.0


def pause(attempt: int, asked: float | None = None) -> None:
    """Wait after the failure of try number `attempt`, which starts at 1."""
    sleep(max(asked or 0.0, 0.25 * 2.0**attempt))


def rate_limit_wait(refusals: int) -> float:
    """Where the forge names no time, GitHub asks for a minute that doubles with each refusal."""
    return _FIRST_RATE_LIMIT_WAIT * 2.0 ** (refusals - 1)


def is_rate_limit(status: int, headers: Mapping[str, str], message: str) -> bool:
    """GitHub answers 403 for a rate limit as well as for a missing permission."""
    if status != 403:
        return status == 429
    spent = headers.get("x-ratelimit-remaining") == "0"
    return spent or "retry-after" in headers or "rate limit" in message.lower()


def asked_wait(headers: Mapping[str, str], *, limited: bool) -> float | None:
    """The seconds that a reply asks the client to wait."""
    if after := headers.get("retry-after"):
        if (seconds := _number(after)) is not None:
            return seconds
        try:
            return parsedate_to_datetime(after).timestamp() - time()
        except ValueError:
            pass
    if not limited:
        return None
    for prefix in ("x-ratelimit", "ratelimit"):
        reset = _number(headers.get(f"{prefix}-reset", ""))
        if reset is not None and headers.get(f"{prefix}-remaining") == "0":
            return reset - time() + 1
    return None


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
