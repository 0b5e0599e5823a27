import os
import shutil
import sys
from collections.abc import Callable
from contextlib import closing

import click

from ctxd import __version__
from ctxd.access import TokenFile
from ctxd.caller import DEFAULT_TENANT
from ctxd.cli.running import running_daemon
from ctxd.errors import CtxdError, PermissionDenied, Unavailable
from ctxd.home import Home
from ctxd.settings import file
from ctxd.settings.configuration import Configurations
from ctxd.settings.tables import TENANTS

_LOW_DISK = 100 * 2**20


class _Fault(Exception):
    pass


@click.command("doctor")
def command() -> None:
    """Check ctxd's folder, settings, daemon and database.

    It checks the access tokens too, and exits with 1 on a fault. It starts no daemon, and repairs
    nothing.
    """
    home = Home()
    checks: dict[str, Callable[[Home], str]] = {
        "home": _home,
        "disk": _disk,
        "settings": _settings,
        "tokens": _tokens,
        "daemon": _daemon,
        "database": _database,
    }
    failed = False
    for name, check in checks.items():
        try:
            click.echo(f"ok    {name}: {check(home)}")
        except (_Fault, CtxdError, OSError) as error:
            click.echo(f"FAULT {name}: {error}")
            failed = True
    sys.exit(int(failed))


def _home(home: Home) -> str:
    if not home.path.exists():
        return f"{home.path} will be made on first use"
    if not (home.path.is_dir() and os.access(home.path, os.R_OK | os.W_OK | os.X_OK)):
        raise _Fault(f"{home.path} is not a folder that you can write. Set CTXD_HOME to another.")
    if sys.platform != "win32":
        if home.path.stat().st_mode & 0o022:
            raise _Fault(f"Others can write to {home.path}. Run chmod 700 on it.")
        for path in (home.run, home.log, *home.path.glob(f"{home.database.name}*")):
            if path.exists() and path.stat().st_mode & 0o077:
                raise _Fault(f"{path} is open to others. Run chmod go= on it.")
    return str(home.path)


def _disk(home: Home) -> str:
    free = shutil.disk_usage(next(p for p in (home.path, *home.path.parents) if p.exists())).free
    if free < _LOW_DISK:
        raise _Fault(f"Only {free >> 20} MiB are free. Free some space.")
    return f"{free >> 20:,} MiB free"


def _settings(home: Home) -> str:
    configurations = Configurations(home)
    configurations.get(DEFAULT_TENANT)
    for tenant in file.parsed(file.decoded(file.read_bytes(home.settings))).get(TENANTS, ()):
        try:
            configurations.get(tenant)
        except CtxdError as error:
            raise _Fault(f"For the tenant {tenant}, {error}") from None
    return str(home.settings) if home.settings.exists() else "the defaults"


def _tokens(home: Home) -> str:
    tokens = TokenFile(home.tokens)
    if bad := tokens.bad_lines():
        raise _Fault(f"Line {bad[0]} of {home.tokens} is not SHA256 TENANT. Correct or remove it.")
    if sys.platform != "win32" and home.tokens.exists() and home.tokens.stat().st_mode & 0o022:
        raise _Fault(f"Others can write to {home.tokens}. Run chmod 600 on it.")
    return f"{len(tokens.grants())} issued, for access from the network"


def _daemon(home: Home) -> str:
    if not (admin := running_daemon()):
        return "not running"
    with admin:
        status = admin.status(check_code=True)
    if status.is_outdated:
        raise _Fault("ctxd has been upgraded since it started. Restart it.")
    if status.version != __version__:
        raise _Fault(f"It is ctxd {status.version}, and this is {__version__}. Restart it.")
    return f"ctxd {status.version}, up {status.uptime_seconds:,.0f} s"


def _database(home: Home) -> str:
    url = os.environ.get("CTXD_DATABASE_URL", "")
    if admin := running_daemon():
        with admin:
            try:
                reply = admin.check_database()
            except Unavailable as error:
                if error.reason != "NOT_RUNNING":
                    raise
                raise _Fault(
                    "It was moved or deleted under the daemon, which has stopped."
                ) from None
            except PermissionDenied:
                return "not checked: run this on the daemon's machine"
        kind, faults = reply.kind, list(reply.faults)
    elif url or home.database.exists():
        from ctxd.store.database import Database

        os.umask(0o077)
        with closing(Database(url or home.database, upgrade=False)) as database:
            kind, faults = database.backend.name, database.faults()
    else:
        return "will be made on first use"
    if faults:
        raise _Fault(f"{kind}: {' '.join(faults)}")
    return kind
