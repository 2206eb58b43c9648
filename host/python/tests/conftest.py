"""The tests run on the installed wheel, with its `evq` command on PATH."""

import os
import uuid

import pytest

import evq


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EVQ_DB", raising=False)


@pytest.fixture
def server():
    """The URL of a scratch PostgreSQL server, and the name of a new schema there."""
    url = os.environ.get("EVQ_TEST_POSTGRES") or pytest.skip("needs EVQ_TEST_POSTGRES")
    return url, f"python_{uuid.uuid4().hex}"


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "events.db")
    url, schema = request.getfixturevalue("server")
    return f"{url}?schema={schema}"


@pytest.fixture
def queue(location):
    # With so long a poll, a wait ends only if it is woken.
    with evq.open(location, poll=3600) as opened:
        yield opened
