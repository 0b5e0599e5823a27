"""What ctxd relies on in SQLite and PostgreSQL."""

import os
import random
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from urllib.parse import quote

import pytest
from sqlalchemy import bindparam, insert

from ctxd.store import conversations, nodes
from ctxd.store.backup import back_up, restore
from ctxd.store.database import Database
from ctxd.store.engines import sqlite
from ctxd.store.nodes import contents
from tests.daemons import postgres_only, refused, sqlite_only, wait_until


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "ctxd.db")) as opened:
        yield opened


def _store(database, data):
    with database.writing() as connection:
        connection.execute(insert(contents), {"id": os.urandom(8), "data": data})


def test_erased_bytes_go_once_a_long_reader_has_ended(database, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_RECLAIM_SECONDS", 0.05)

    def is_on_disk():
        # In another process: closing a file here would drop SQLite's locks on it.
        return not subprocess.run(["grep", "-rq", "a secret", tmp_path]).returncode

    _store(database, b"a secret")
    with database.reading() as snapshot:
        assert snapshot.execute(contents.select()).all()
        with database.writing() as connection:
            connection.execute(contents.delete())
        database.reclaim()
        _store(database, b"Writers go on.")
        assert is_on_disk()
    wait_until(lambda: not is_on_disk(), 5)


def test_scrubbing_leaves_no_copy_of_a_row_that_moved_between_pages(database, tmp_path):
    chance = random.Random(0)
    rows = [
        {"id": chance.randbytes(16), "data": b"<%d>" % n + bytes(chance.randrange(20, 900))}
        for n in range(3000)
    ]
    erased = chance.sample(range(3000), 2000)
    with database.writing() as connection:
        connection.execute(insert(contents), rows)
        delete = contents.delete().where(contents.c.id == bindparam("named"))
        connection.execute(delete, [{"named": rows[n]["id"]} for n in erased])
    database.reclaim(scrub=True)
    on_disk = subprocess.run(["cat", *tmp_path.iterdir()], capture_output=True).stdout
    found = set(map(int, re.findall(rb"<(\d+)>\0{20}", on_disk)))
    assert found == set(range(3000)) - set(erased)


@pytest.mark.parametrize("name", ["left/ctxd.db", "link.db"])
def test_a_database_that_was_not_closed_restores_with_its_log(database, tmp_path, name):
    _store(database, b"The last turn.")
    (left := tmp_path / "left").mkdir()
    subprocess.run(["cp", tmp_path / "ctxd.db", tmp_path / "ctxd.db-wal", left], check=True)
    (tmp_path / "link.db").symlink_to(left / "ctxd.db")
    with closing(Database(tmp_path / "new.db")) as new:
        restore(new, tmp_path / name, tmp_path)
        with new.reading() as connection:
            assert [row.data for row in connection.execute(contents.select())] == [
                b"The last turn."
            ]


@sqlite_only
def test_naming_the_open_database_as_a_file_does_not_drop_its_locks(new_daemon):
    daemon = new_daemon()
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello."}]}
    with daemon.client() as ctx, daemon.admin() as admin:
        chat = ctx.conversation("earlier", workspace=daemon.home.path)
        chat.prepare(body)
        chat.record_file("ctxd.db", "read")
        chat.record_file("ctxd.db-shm", "read")
        with refused("FILE_UNUSABLE") as caught:
            admin.restore(daemon.home.database)
        assert "the database that ctxd has open" in caught.value.message
        with refused("INVALID_CATALOGUE"):
            ctx.refresh_models(daemon.home.database)
        daemon.home.settings.write_text(f'[models.mine]\ntokenizer = "{daemon.home.database}"')
        with refused("BAD_TOKENIZER"):
            ctx.count_text("Hello.", "mine")
        # It would delete the log as it closes, if it found no lock of the daemon's.
        with closing(sqlite3.connect(daemon.home.database)) as visitor:
            assert visitor.execute("SELECT id FROM conversations").fetchall() == [("earlier",)]
        ctx.conversation("later").prepare(body)
    daemon.kill()
    with daemon.database() as database, database.reading() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM conversations").scalar() == 2


def test_the_log_shrinks_after_a_large_write(database, tmp_path):
    for size in (24 * 2**20, 1):
        _store(database, bytes(size))
    assert (tmp_path / "ctxd.db-wal").stat().st_size <= 16 * 2**20


def test_a_backup_put_in_the_databases_place_lets_writers_past_a_reader(database, tmp_path):
    back_up(database, tmp_path / "copy.db")
    with closing(Database(tmp_path / "copy.db")) as copy, copy.reading() as snapshot:
        assert not snapshot.execute(contents.select()).all()
        _store(copy, b"Writers go on.")


def test_an_sqlite_that_is_too_old_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with refused("SQLITE_TOO_OLD"):
        Database(tmp_path / "ctxd.db")


def test_a_fault_that_waiting_will_not_cure_is_not_unavailable(database, tmp_path):
    with refused("DATABASE_DENIED"):
        Database(tmp_path / "missing" / "ctxd.db")
    with pytest.raises(Exception, match="syntax error") as caught, database.reading() as connection:
        connection.exec_driver_sql("SELEC 1")
    assert not hasattr(caught.value, "reason")


@pytest.mark.faults
# Copied by rows, as from PostgreSQL, there is room for the log but not for the log and the file.
@pytest.mark.parametrize(("writer", "megabytes"), [("_from_sqlite", 5), ("_from_rows", 3)])
def test_a_backup_that_fills_its_disk_leaves_no_file(database, small_disk, writer, megabytes):
    folder, mounted = small_disk
    _store(database, bytes(megabytes * 2**20))
    script = f"""
from pathlib import Path
from ctxd import CtxdError
from ctxd.store import backup
backup._from_sqlite = backup.{writer}
try:
    backup.back_up(backup.Database(Path("ctxd.db")), Path("small/copy.db"))
except CtxdError as error:
    print(error.reason, list(Path("small").iterdir()))
"""
    command = [*mounted, sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=folder.parent, text=True) == "DISK_FULL []\n"


@postgres_only
def test_a_transaction_leaves_no_statement_for_a_poolers_next_client(new_daemon):
    with new_daemon().database() as database:
        for _ in range(10):
            _store(database, b"Stay.")
        with database.reading() as connection:
            assert not connection.exec_driver_sql("SELECT name FROM pg_prepared_statements").all()


@postgres_only
def test_a_history_that_is_newer_than_the_planners_statistics_is_read_once(new_daemon):
    rows_read = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables"
    with new_daemon().database() as database:
        for length in (20, 2000):
            ids = [b"", *(b"%020d" % number for number in range(length))]
            new = [nodes.Node(ids[n + 1], ids[n], n, "", b"{}", b"", ()) for n in range(length)]
            with database.writing() as connection:
                connection.exec_driver_sql("ANALYZE")
                key = conversations.create(connection, "", str(length), 0)
                nodes.add(connection, "", key, new)
        with database.reading() as connection:
            before = connection.exec_driver_sql(rows_read).scalar()
            assert nodes.branch(connection, key, ids[-1]) == new
            assert connection.exec_driver_sql(rows_read).scalar() - before < 5 * length


def test_a_host_may_be_the_folder_of_a_socket(tmp_path, caplog):
    with refused("DATABASE_UNAVAILABLE"):
        Database(f"postgresql://{quote(str(tmp_path), safe='')}/ctxd")
    assert f"{tmp_path}/.s.PGSQL" in caplog.text
