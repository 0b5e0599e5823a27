"""Databases and exports that earlier versions wrote."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, create_engine, delete, func, select, table

from ctxd import Client
from ctxd.store import migrate, nodes
from ctxd.store.conversations import find
from ctxd.store.database import Database
from ctxd.store.schema import whole_schema
from scripts.make_schema_fixture import (
    CLAUDE,
    ERASED,
    TENANT,
    body,
    read_back,
    read_switched,
    reminded,
)
from tests.daemons import POSTGRES, ROOT, refused

FIXTURES = sorted((ROOT / "tests" / "data").glob("schema_*.db"))

SWITCHED = ROOT / "tests" / "data" / "schema_0001_switched.db"
SEEN = json.loads(SWITCHED.with_suffix(".json").read_text())["seen"]


def install(daemon, fixture):
    """Give the daemon the fixture's rows under the fixture's schema, on either kind of database."""
    shutil.copyfile(fixture, daemon.home.database)
    if not POSTGRES:
        return
    source, tables = create_engine(f"sqlite:///{daemon.home.database}"), MetaData()
    target = Database(daemon.database_url, upgrade=False)
    with source.connect() as old, closing(target), target.writing() as new:
        config = Config(attributes={"connection": new})
        config.set_main_option("script_location", str(migrate.MIGRATIONS))
        command.upgrade(config, migrate.revision_of(old))
        tables.reflect(new, only=lambda name, _: name != "alembic_version")
        for each in tables.sorted_tables:
            if rows := old.execute(select(each)).mappings().all():
                new.execute(each.insert(), rows)
                target.backend.continue_keys(new, each)
    source.dispose()


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_an_earlier_database_opens_whole(new_daemon, fixture):
    expected = json.loads(fixture.with_suffix(".json").read_text())
    daemon = new_daemon(env={"CTXD_LISTEN": "127.0.0.1:0"})
    token = daemon.token(TENANT)
    install(daemon, fixture)
    with closing(sqlite3.connect(f"{fixture.as_uri()}?immutable=1", uri=True)) as old:
        names = old.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    with daemon.admin() as admin:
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


def test_an_earlier_backup_is_restored(new_daemon):
    daemon = new_daemon(env={"CTXD_LISTEN": "127.0.0.1:0"})
    token = daemon.token(TENANT)
    with daemon.admin() as admin:
        admin.restore(SWITCHED)
    with Client(daemon.listen_address(), token=token) as ctx:
        assert read_switched(ctx, "switched") == SEEN["switched"]


def test_a_migration_that_is_killed_halfway_loses_nothing(new_daemon):
    daemon = new_daemon(env={"CTXD_LISTEN": "127.0.0.1:0"})
    token = daemon.token(TENANT)
    install(daemon, SWITCHED)
    dying = """
import itertools, os, signal, sys
from ctxd.store import first_format
from ctxd.store.database import Database
read, calls = first_format.identity_and_layout, itertools.count()
def fatal(*node):
    return os.kill(os.getpid(), signal.SIGKILL) if next(calls) == 80 else read(*node)
first_format.identity_and_layout = fatal
Database(sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", dying, daemon.database_url]).returncode == -9
    with closing(Database(daemon.database_url, upgrade=False)) as old, old.reading() as connection:
        assert migrate.revision_of(connection) == "0001"
    with Client(daemon.listen_address(), token=token) as ctx:
        assert read_switched(ctx, "switched") == SEEN["switched"]
        fitted = ctx.conversation("switched").prepare(reminded(31, CLAUDE), budget=200_000)
    erased = reminded(31, CLAUDE)["messages"][ERASED]["content"].splitlines()[0]
    assert erased not in json.dumps(fitted.body)


def test_earlier_exports_are_imported_whole_even_after_a_switch_of_dialect(ctx, chat, tmp_path):
    shutil.unpack_archive(SWITCHED.with_suffix(".zip"), tmp_path / "old")
    fork, switched = sorted((tmp_path / "old").iterdir())
    ctx.import_conversation(switched, chat.id)
    assert read_switched(ctx, chat.id) == SEEN["switched"]
    ctx.import_conversation(chat.export(tmp_path / "new"), f"{chat.id}-again")
    assert read_switched(ctx, f"{chat.id}-again") == SEEN["switched"]
    ctx.import_conversation(fork, f"{chat.id}-fork")
    messages = ctx.conversation(f"{chat.id}-fork").history().messages
    assert [[m.id, m.standing, m.entry.decode()] for m in messages] == SEEN["fork"]["history"]


def test_a_history_with_a_missing_message_is_an_error(new_daemon):
    daemon = new_daemon()
    with daemon.client() as ctx:
        ctx.conversation("task").prepare(body(10))
        ctx.conversation("task").fork("fork")
        with daemon.database() as database, database.writing() as connection:
            key = find(connection, "default", "fork")
            connection.execute(delete(nodes.nodes).filter_by(conversation=key, position=4))
        with refused("HISTORY_DAMAGED"):
            ctx.conversation("fork").history()
        assert ctx.conversation("fork").delete()
