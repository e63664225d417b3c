"""The drivers' conformance suite on the dask driver, whose cluster makes it too slow for `make test`."""

from pathlib import Path

import pytest

from drivers.test_conformance import *  # noqa: F403

pytestmark = pytest.mark.parametrize(
    "site", [Path(__file__).with_name("dask_kit.py")], ids=["dask"], indirect=True, scope="module"
)
