"""Databases that earlier versions wrote."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select, table

from ctxd import Client
from ctxd.store.schema import whole_schema
from scripts.make_schema_fixture import TENANT, body, read_back
from tests.daemons import POSTGRES, ROOT

FIXTURES = sorted((ROOT / "tests" / "data").glob("schema_*.db"))


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_an_earlier_database_opens_whole(new_daemon, fixture):
    expected = json.loads(fixture.with_suffix(".json").read_text())
    daemon = new_daemon(env={"CTXD_LISTEN": "127.0.0.1:0"})
    token = daemon.token(TENANT)
    shutil.copyfile(fixture, daemon.home.database)
    with closing(sqlite3.connect(daemon.home.database)) as old:
        names = old.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    with daemon.admin() as admin:
        if POSTGRES:
            admin.restore(fixture)
        assert not admin.check_database().faults
    with daemon.database() as database, database.reading() as connection:
        for name in {name for (name,) in names} & set(whole_schema().tables):
            assert connection.scalar(select(func.count()).select_from(table(name))), name
    with Client(daemon.listen_address(), token=token) as ctx:
        assert read_back(ctx, expected["references"]) == expected["seen"]
        assert ctx.conversation("fork").prepare(body(31), window=6000, max_output=500).revision
        ctx.record_edit("file0.txt", after="Another text.\n")
        assert ctx.edit_context().edits


def test_the_migrations_make_the_schema_that_the_code_declares(daemon):
    with daemon.database() as database, database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), whole_schema()) == []
