"""A run over any number of repositories. One that fails does not stop the others."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeGuard, TypeVar

from ampfix.bot import lifecycle
from ampfix.bot.job import Job, Outcome
from ampfix.bot.targets import remote_of
from ampfix.errors import AmpfixError
from ampfix.forges.address import Address, Locator
from ampfix.forges.http import new_client
from ampfix.forges.registry import FORGES
from ampfix.forges.remote import Remote, without_credentials
from ampfix.forges.tokens import Keyring, hide_all

T = TypeVar("T")


def run(targets: Sequence[str], job: Job) -> Iterator[tuple[str, Outcome]]:
    """Each target's name, without credentials, and its outcome.

    All are located before any is contacted, because their hosts decide where a token may go.
    """
    remotes = {
        target: _attempt(partial(remote_of, target, job.remote, or_itself=job.dry_run))
        for target in targets
    }

    def is_on_forge(remote: Remote | Outcome) -> TypeGuard[Remote]:
        """A dry run can do without one."""
        return isinstance(remote, Remote) and bool(remote.host or job.api_url or not job.dry_run)

    found = list(filter(is_on_forge, remotes.values()))
    locator = Locator(found, job.forge, job.api_url, os.environ)
    places = {
        target: _attempt(partial(locator.locate, remote)) if is_on_forge(remote) else remote
        for target, remote in remotes.items()
    }
    addresses = [place for place in places.values() if isinstance(place, Address)]
    keyring = Keyring(os.environ, addresses, locator.named_site)
    for target, place in places.items():
        if isinstance(place, Address):
            place = _attempt(partial(_visit, place, keyring, job))
        elif isinstance(place, Remote):
            place = _attempt(partial(lifecycle.preview, place.url, None, None, job))
        yield without_credentials(target), place


def _visit(address: Address, keyring: Keyring, job: Job) -> Outcome:
    token = keyring.find(address)
    if job.dry_run:
        return lifecycle.preview(address.git_url, address, token, job)
    if token is None:
        raise AmpfixError(keyring.missing(address))
    job.progress("asking the forge")
    with new_client() as client:
        return lifecycle.update(FORGES[address.kind](client, address, token), address, token, job)


def _attempt(work: Callable[[], T]) -> T | Outcome:
    try:
        return work()
    except AmpfixError as error:
        return Outcome("failed", str(error))
    except Exception as error:
        return Outcome("failed", hide_all(f"{type(error).__name__}: {error}", os.environ))
