"""A JSON API over HTTP, with bounded retries. The token is sent to one origin only."""

from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import httpx

from ampfix import __version__
from ampfix.errors import AmpfixError
from ampfix.forges import retry
from ampfix.forges.tokens import Token

P = ParamSpec("P")
T = TypeVar("T")

TIMEOUT = 30.0
_MAX_REDIRECTS = 5
_MAX_PAGES = 2000
_TRANSIENT = frozenset({408, 500, 502, 503, 504, *range(520, 531)})


class RefusedError(AmpfixError):
    """The forge understood the request and said no. `reason` is in its own words."""

    def __init__(self, message: str, status: int, reason: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason


class _TransientError(AmpfixError):
    """A fault that may be gone on the next try."""

    def __init__(self, message: str, wait: float | None = None, limited: bool = False) -> None:
        super().__init__(message)
        self.wait = wait
        self.limited = limited


def reads_replies(method: Callable[P, T]) -> Callable[P, T]:
    """For a method that takes a reply's fields for granted."""

    @wraps(method)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(*args, **kwargs)
        except (KeyError, TypeError, AttributeError):
            raise AmpfixError(
                "the reply is not what this kind of forge sends; check --forge and --api-url"
            ) from None

    return guarded


def new_client() -> httpx.Client:
    """Redirects are followed by `Api`, because httpx would turn a POST into a GET."""
    try:
        return httpx.Client(timeout=TIMEOUT, follow_redirects=False)
    except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
        raise AmpfixError(
            f"cannot set up HTTP ({type(error).__name__}); check the proxy variables and "
            "SSL_CERT_FILE"
        ) from None


class Api:
    """`needs` tells the user which permissions the token must have."""

    def __init__(
        self,
        client: httpx.Client,
        url: str,
        token: Token,
        needs: str,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._client = client
        self._url = url
        self._token = token
        self._needs = needs
        self._host = httpx.URL(url).netloc.decode()
        self._headers = {
            "Accept": "application/json",
            "User-Agent": f"ampfix/{__version__}",
            "Authorization": f"Bearer {token.secret}",
            **(headers or {}),
        }

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Make a request that does no harm when it is repeated."""
        url = httpx.URL(self._url + path)
        return self._json(_retrying(lambda _again: self._send(method, url, body)))

    def create(
        self, path: str, body: object, parse: Callable[[Any], T], find: Callable[[], T | None]
    ) -> tuple[T, bool]:
        """POST something that must exist once; give it, and False if someone else had made it.

        `find` looks for it. A request whose reply was lost may have been carried out, so each
        retry looks first.
        """

        def attempt(again: bool) -> tuple[T, bool]:
            if again and (found := find()) is not None:
                return found, True
            try:
                made = self._json(self._send("POST", httpx.URL(self._url + path), body))
            except RefusedError as error:
                if error.status in (400, 409, 422) and (found := find()) is not None:
                    return found, again
                raise
            if (found := find() if made is None else parse(made)) is None:
                raise _TransientError(f"{self._host} does not list what it says it made")
            return found, True

        return _retrying(attempt)

    def pages(self, path: str, **query: str | int) -> Iterator[Any]:
        """Every row of a list.

        Only the query of a `next` link is used: a server behind a proxy may misname itself.
        """
        seen: set[httpx.QueryParams] = set()
        params = httpx.QueryParams(query)
        while params not in seen and len(seen) < _MAX_PAGES:
            seen.add(params)
            response = self._get(httpx.URL(self._url + path, params=params))
            yield from self._json(response) or ()
            if link := response.links.get("next"):
                params = params.merge(httpx.URL(link["url"]).params)
            elif page := response.headers.get("x-next-page"):
                params = params.set("page", page)
            else:
                return
        raise AmpfixError(f"{self._host} sends a list whose pages do not end")

    def _get(self, url: httpx.URL) -> httpx.Response:
        return _retrying(lambda _again: self._send("GET", url, None))

    def _send(self, method: str, url: httpx.URL, body: object) -> httpx.Response:
        for _ in range(_MAX_REDIRECTS):
            try:
                response = self._client.request(method, url, json=body, headers=self._headers)
            except httpx.TimeoutException:
                raise _TransientError(f"{self._host} did not answer in time") from None
            except httpx.RequestError as error:
                message = f"cannot reach {self._host}: {self._token.hide(str(error))}"
                if "CERTIFICATE_VERIFY_FAILED" in message:
                    raise AmpfixError(f"{message}; set SSL_CERT_FILE to its CA's file") from None
                raise _TransientError(message) from None
            if response.is_success:
                return response
            if response.next_request is None:
                raise self._error(response)
            target = response.next_request.url
            if (target.scheme, target.netloc) != (url.scheme, url.netloc):
                where = self._token.hide(f"{target.scheme}://{target.netloc.decode()}")
                raise AmpfixError(
                    f"{self._host} redirects to {where}, which the token is not meant for; "
                    "if the forge has moved, give its new address"
                )
            url = target
        raise AmpfixError(f"{self._host} redirects too many times")

    def _json(self, response: httpx.Response) -> Any:
        if response.status_code == httpx.codes.NO_CONTENT:
            return None
        try:
            return response.json()
        except ValueError:
            raise AmpfixError(
                f"{self._url} does not answer in JSON; check --forge and --api-url"
            ) from None

    def _error(self, response: httpx.Response) -> AmpfixError:
        status, host, variable = response.status_code, self._host, self._token.variable
        reason = " ".join(self._token.hide(_reason(response)).split())[:300]
        said = f"{status} {reason}".strip()
        limited = retry.is_rate_limit(status, response.headers, reason)
        if limited or status in _TRANSIENT:
            what = f"{host}'s rate limit is used up" if limited else f"{host} is failing"
            wait = retry.asked_wait(response.headers, limited=limited)
            return _TransientError(f"{what} ({said})", wait, limited)
        if status == 401:
            message = f"{host} rejects the token in {variable} ({said}); set it to a valid one"
        elif status == 403:
            message = f"the token in {variable} lacks a permission ({said}); it needs {self._needs}"
        elif status == 404:
            message = (
                f"{host} has no such repository, or the token in {variable} cannot see it "
                f"({said}); check the address, and that the token has {self._needs}"
            )
        else:
            message = f"{host} refused the request ({said})"
        return RefusedError(message, status, reason)


def _retrying(attempt: Callable[[bool], T]) -> T:
    refusals = 0
    for number in range(1, retry.TRIES + 1):
        try:
            return attempt(number > 1)
        except _TransientError as error:
            last = error
        refusals += last.limited
        wait = retry.rate_limit_wait(refusals) if last.limited and last.wait is None else last.wait
        if wait and wait > retry.LONGEST_WAIT:
            raise AmpfixError(f"{last}; try again in {wait / 60:.0f} minutes")
        if number < retry.TRIES:
            retry.pause(number, wait)
    raise AmpfixError(f"{last}; gave up after {retry.TRIES} tries, so try again later")


def _reason(response: httpx.Response) -> str:
    try:
        data = response.json()
    except ValueError:
        return response.reason_phrase
    return "; ".join(_messages(data)).removeprefix(f"{response.status_code} ")


def _messages(data: object) -> Iterator[str]:
    """The forges put their reasons in strings, lists and objects, nested in several ways."""
    match data:
        case str() if data:
            yield data
        case list():
            for item in data:
                yield from _messages(item)
        case dict():
            keys = [k for k in ("message", "errors", "error", "error_description") if k in data]
            for key in keys:
                yield from _messages(data[key])
            if not keys:
                yield ", ".join(f"{key} {' '.join(_messages(data[key]))}" for key in data)
