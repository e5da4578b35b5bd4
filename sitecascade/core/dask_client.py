"""The connection to a Dask scheduler. Needs the `dask` extra."""

from collections.abc import Iterator
from contextlib import contextmanager

import distributed

from sitecascade.core.errors import InputError

_TIMEOUT_SECONDS = 10  # for the scheduler, and again for its first worker


@contextmanager
def connect_client(address: str) -> Iterator[distributed.Client]:
    """Connect to the scheduler at `address`, and wait until it has at least one worker."""
    try:
        client = distributed.Client(address, timeout=_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot reach the Dask scheduler at {address}: {str(error).splitlines()[0]}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(f"the Dask scheduler at {address} has no workers") from None
        yield client
