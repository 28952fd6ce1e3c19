"""Engines that start when a test of a file first asks for one, and stop with that file."""

import pytest

from tests.engines import on_demand
from treerules.audit.verify.databases import database_for


@pytest.fixture(scope="module")
def started():
    with on_demand(database_for) as start:
        yield start


@pytest.fixture
def engine(request, started):
    return started(request.param)
