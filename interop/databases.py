"""Real PostgreSQL and MariaDB servers on loopback. Each is installed into .cache on first use, and is far from UTC."""

import contextlib
import dataclasses
import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pytest
import sqlalchemy
from servers import CACHE, HOST, free_ports, install, serve

PASSWORD = "s3cret/p@ss#word"


@dataclasses.dataclass(frozen=True)
class Database:
    url: str

    @contextlib.contextmanager
    def connect(self) -> Iterator[Any]:
        """A cursor that commits each statement."""
        with sqlalchemy.create_engine(
            self.url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool
        ).connect() as connection:
            yield connection.connection.cursor()

    def __call__(self, *statements: str) -> list[tuple[Any, ...]]:
        """Runs the statements, and returns the rows of the last."""
        with self.connect() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []

    def fresh(self) -> "Database":
        name = f"db{uuid.uuid4().hex}"
        self(f"CREATE DATABASE {name}")
        return Database(f"{self.url.rpartition('/')[0]}/{name}")


@dataclasses.dataclass(frozen=True)
class Postgres(Database):
    """A server, whose url leads to its first database."""

    programs: Path
    folder: Path
    user: str | None

    def control(self, *args: str, check: bool = True) -> None:
        command: list[str | Path] = [self.programs / "pg_ctl", "-swD", "data", "-l", "log", *args]
        subprocess.run(command, cwd=self.folder, user=self.user, check=check)


@contextlib.contextmanager
def run_postgres(version: str = "") -> Iterator[Postgres]:
    """The newest version, unless one is given."""
    prefix = CACHE / f"postgresql{version}"
    package = f"postgresql={version}" if version else "postgresql"
    install(prefix / "bin/postgres", ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package])
    # PostgreSQL will not run as root.
    user = "daemon" if os.geteuid() == 0 else None
    (port,) = free_ports(1)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            if not all(parent.stat().st_mode & 1 for parent in prefix.resolve().parents):
                prefix = shutil.copytree(prefix, folder / "programs", symlinks=True)
        init = ["-D", "data", "-U", "silt", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([prefix / "bin/initdb", *init], cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)
        settings = {"listen_addresses": HOST, "port": port, "unix_socket_directories": "", "fsync": "off", "timezone": "<+09>-9"}
        settings |= {"wal_level": "logical", "max_replication_slots": 100, "wal_sender_timeout": "10s"}
        with open(folder / "data/postgresql.conf", "a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
        server = Postgres(
            f"postgresql+psycopg2://silt:{quote(PASSWORD, safe='')}@{HOST}:{port}/postgres", prefix / "bin", folder, user
        )
        try:
            server.control("start")
            yield server
        finally:
            server.control("stop", "-m", "immediate", check=False)


@pytest.fixture(scope="session")
def postgres_server() -> Iterator[Postgres]:
    with run_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Database]:
    """Debian's packages are only unpacked, so that no service starts."""
    prefix = CACHE / "mariadb"
    prefix.mkdir(parents=True, exist_ok=True)
    download: list[str | Path] = ["apt-get", "download", "mariadb-server-core", "liburing2", "libaio1", "libnuma1"]
    unpack = 'for package in *.deb; do dpkg -x "$package" .; done'
    program = install(prefix / "usr/sbin/mariadbd", ["apt-get", "update", "-qq"], download, ["sh", "-c", unpack], cwd=prefix)
    folder = tmp_path_factory.mktemp("mariadb")
    (folder / "data").mkdir()
    (port,) = free_ports(1)
    share = next(prefix.glob("usr/share/*/english")).parent
    command: list[str | Path] = ["env", f"LD_LIBRARY_PATH={next(prefix.glob('usr/lib/*-linux-gnu'))}", program, "--no-defaults"]
    command += [
        f"--basedir={prefix}/usr",
        f"--datadir={folder}/data",
        f"--lc-messages-dir={share}",
        "--character-set-server=utf8mb4",
    ]
    command += ["--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=0", "--innodb-use-native-aio=0"]
    command += ["--user=root"] if os.geteuid() == 0 else []
    # This is the part of mariadb-install-db that a server needs.
    scripts = (next(share.glob(f"m*_system_tables{part}.sql")).read_text() for part in ("", "_data"))
    system = "CREATE DATABASE mysql;\nUSE mysql;\nSET @auth_root_socket=NULL;\n" + "\n".join(scripts)
    subprocess.run([*command, "--bootstrap"], input=system, text=True, check=True, capture_output=True)
    (folder / "init.sql").write_text(f"GRANT ALL ON *.* TO silt@'{HOST}' IDENTIFIED BY '{PASSWORD}';\n")
    command += [
        f"--bind-address={HOST}",
        f"--port={port}",
        "--socket=socket",
        "--skip-name-resolve",
        "--default-time-zone=+09:00",
    ]
    server = Database(f"mysql+pymysql://silt:{quote(PASSWORD, safe='')}@{HOST}:{port}/mysql")
    with serve([*command, f"--init-file={folder}/init.sql"], folder, lambda: server("SELECT 1")):
        yield server


@pytest.fixture
def postgres(postgres_server: Database) -> Database:
    return postgres_server.fresh()


@pytest.fixture
def mariadb(mariadb_server: Database) -> Database:
    return mariadb_server.fresh()


@pytest.fixture
def sqlite(tmp_path: Path) -> Database:
    return Database(f"sqlite:///{tmp_path}/source.db")


@pytest.fixture(params=["postgres", "mariadb", "sqlite"])
def db(request: pytest.FixtureRequest) -> Database:
    return request.getfixturevalue(request.param)
