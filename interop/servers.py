"""Real servers on loopback, as session fixtures. Each is installed into .cache on first use.

A test module imports the fixtures that it needs, or finds one by name with request.getfixturevalue.
"""

import base64
import contextlib
import dataclasses
import fcntl
import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import boto3
import pytest
from azure.storage.blob import BlobServiceClient
from botocore.config import Config

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".cache"
HOST = "127.0.0.1"
KEY_ID, SECRET_KEY, REGION = "interop-key-id", "interop-secret-key", "us-east-1"


@dataclasses.dataclass(frozen=True)
class Server:
    """A bucket, and how silt and deltalake reach it."""

    url: str
    # By dlt's key names.
    credentials: dict[str, str]
    # For deltalake; None where it has no such store.
    storage_options: dict[str, str] | None
    # silt's deltalake_storage_options.
    options: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def env(self) -> dict[str, str]:
        env = {f"DESTINATION__DELTA__CREDENTIALS__{key.upper()}": value for key, value in self.credentials.items()}
        env["DESTINATION__DELTA__BUCKET_URL"] = self.url
        if self.options:
            env["DESTINATION__DELTA__DELTALAKE_STORAGE_OPTIONS"] = json.dumps(self.options)
        return env

    def fresh(self) -> "Server":
        """A folder of the bucket that no other test uses."""
        return dataclasses.replace(self, url=f"{self.url}/{uuid.uuid4().hex}")

    def table(self, name: str) -> str:
        return f"{self.url}/silt_dataset/{name}"


def install(program: Path, *commands: list[str | Path], cwd: Path = ROOT) -> Path:
    """Runs the commands unless program is there. The lock is for pytest's workers."""
    CACHE.mkdir(exist_ok=True)
    with open(CACHE / f"{program.name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            for command in commands:
                subprocess.run(command, cwd=cwd, check=True, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})
    return program


def free_ports(count: int, also: int = 0) -> list[int]:
    """Ports that are free, as are those that lie `also` above them."""
    ports: list[int] = []
    with contextlib.ExitStack() as held:
        while len(ports) < count:
            first = held.enter_context(socket.socket())
            first.bind((HOST, 0))
            port = first.getsockname()[1]
            with contextlib.suppress(OSError, OverflowError):
                if also:
                    held.enter_context(socket.socket()).bind((HOST, port + also))
                ports.append(port)
    return ports


@contextlib.contextmanager
def serve(command: list[str | Path], folder: Path, prepare: Callable[[], object], user: str | None = None) -> Iterator[None]:
    """Runs a server, and calls prepare until that no longer raises."""
    log = folder / "server.log"
    with open(log, "w") as out:
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=out, start_new_session=True, user=user)
    try:
        deadline = time.monotonic() + 90
        while True:
            try:
                prepare()
                break
            except Exception as error:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-4000:]}") from error
                time.sleep(0.2)
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def aws_client(service: str, endpoint: str, region: str = REGION):
    return boto3.client(
        service,
        endpoint_url=endpoint,
        aws_access_key_id=KEY_ID,
        aws_secret_access_key=SECRET_KEY,
        region_name=region,
        config=Config(retries={"total_max_attempts": 1}),
    )


def s3_server(endpoint: str) -> Server:
    keys = {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET_KEY, "endpoint_url": endpoint}
    return Server("s3://lake", keys | {"region_name": REGION}, keys | {"aws_region": REGION, "allow_http": "true"})


# moto looks for the key and then writes it, so on a busy machine two racing creates can both win.
MOTO_ONE_AT_A_TIME = """
import sys, threading
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple

app, lock = DomainDispatcherApplication(create_backend_app), threading.Lock()

def in_turn(environ, start_response):
    with lock:
        return app(environ, start_response)

run_simple(sys.argv[1], int(sys.argv[2]), in_turn, threaded=True)
"""


@pytest.fixture(scope="session")
def moto(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """S3 with conditional writes."""
    (port,) = free_ports(1)
    endpoint = f"http://{HOST}:{port}"
    command: list[str | Path] = [sys.executable, "-c", MOTO_ONE_AT_A_TIME, HOST, str(port)]
    s3 = aws_client("s3", endpoint)
    with serve(command, tmp_path_factory.mktemp("moto"), lambda: s3.create_bucket(Bucket="lake")):
        yield s3_server(endpoint)


@pytest.fixture(scope="session")
def moto_dynamodb(moto: Server) -> Server:
    """S3 with the locking provider. It needs the fixture moto imported too."""
    endpoint = moto.credentials["endpoint_url"]
    aws_client("dynamodb", endpoint).create_table(
        TableName="locks",
        AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in ("tablePath", "fileName")],
        KeySchema=[{"AttributeName": "tablePath", "KeyType": "HASH"}, {"AttributeName": "fileName", "KeyType": "RANGE"}],
        BillingMode="PAY_PER_REQUEST",
    )
    locking = {"AWS_S3_LOCKING_PROVIDER": "dynamodb", "DELTA_DYNAMO_TABLE_NAME": "locks"}
    theirs = (moto.storage_options or {}) | locking | {"AWS_ENDPOINT_URL_DYNAMODB": endpoint}
    return dataclasses.replace(moto, options=locking, storage_options=theirs)


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """A real S3 server, which checks signatures."""
    prefix = CACHE / "seaweedfs"
    weed = install(prefix / "bin" / "weed", ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "seaweedfs"])
    folder = tmp_path_factory.mktemp("seaweedfs")
    identity = {"name": "silt", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET_KEY}], "actions": ["Admin"]}
    (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
    ports = dict(zip(("master", "volume", "filer", "s3"), free_ports(4, also=10000), strict=True))
    command: list[str | Path] = [weed, "server", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}", "-s3"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=100"]
    command += ["-s3.config=identities.json", "-s3.port.iceberg=0"]
    command += [f"-{name}.port={port}" for name, port in ports.items()]
    endpoint = f"http://{HOST}:{ports['s3']}"
    s3 = aws_client("s3", endpoint)

    def prepare() -> None:
        if not s3.list_buckets()["Buckets"]:
            s3.create_bucket(Bucket="lake")
        s3.put_object(Bucket="lake", Key="ready", Body=b"x" * 100_000)

    with serve(command, folder, prepare):
        yield s3_server(endpoint)


@pytest.fixture(scope="session")
def azurite(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    prefix = CACHE / "azurite"
    program = prefix / "node_modules" / ".bin" / "azurite-blob"
    install(program, ["npm", "install", "--prefix", prefix, "--no-audit", "--no-fund", "--ignore-scripts", "azurite@3"])
    (port,) = free_ports(1)
    account, key = "silt", base64.b64encode(b"interop-account-key").decode()
    endpoint = f"http://{HOST}:{port}/{account}"
    command: list[str | Path] = ["env", f"AZURITE_ACCOUNTS={account}:{key}", program, "--blobHost", HOST]
    command += ["--blobPort", str(port), "--inMemoryPersistence", "--skipApiVersionCheck", "--disableTelemetry", "--silent"]
    service = BlobServiceClient(endpoint, {"account_name": account, "account_key": key}, retry_total=0)
    keys = {"azure_storage_account_name": account, "azure_storage_account_key": key}
    with serve(command, tmp_path_factory.mktemp("azurite"), lambda: service.create_container("lake")):
        theirs = keys | {"azure_storage_endpoint": endpoint, "allow_http": "true"}
        yield Server("az://lake", keys | {"azure_account_host": endpoint}, theirs)


@pytest.fixture(scope="session")
def fake_gcs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """Built from the module that go.mod already has for the Go tests."""
    program = CACHE / "fake-gcs-server"
    install(program, ["go", "build", "-o", program, "github.com/fsouza/fake-gcs-server"])
    (port,) = free_ports(1)
    endpoint = f"http://{HOST}:{port}"
    command: list[str | Path] = [program, "-scheme", "http", "-host", HOST, "-port", str(port), "-backend", "memory"]
    command += ["-public-host", f"{HOST}:{port}", "-external-url", endpoint, "-log-level", "error"]
    create = urllib.request.Request(f"{endpoint}/storage/v1/b", b'{"name": "lake"}', {"Content-Type": "application/json"})
    account = {"gcs_base_url": endpoint, "disable_oauth": True, "client_email": "", "private_key": "", "private_key_id": ""}
    with serve(command, tmp_path_factory.mktemp("gcs"), lambda: urllib.request.urlopen(create).close()):
        options = {"google_service_account_key": json.dumps(account), "allow_http": "true"}
        yield Server("gs://lake", {}, options, options)


@pytest.fixture(scope="session")
def sshd() -> Iterator[Server]:
    """OpenSSH, with a key that has a passphrase. Its packages are only unpacked, so that no service starts."""
    prefix = CACHE / "openssh"
    prefix.mkdir(parents=True, exist_ok=True)
    unpack = 'for package in *.deb; do dpkg -x "$package" .; done'
    download: list[str | Path] = ["apt-get", "download", "openssh-server", "openssh-client", "libwrap0", "libnsl2"]
    install(prefix / "usr/sbin/sshd", ["apt-get", "update", "-qq"], download, ["sh", "-c", unpack], cwd=prefix)
    # Run by root, sshd would need an account and a folder of its own on the machine.
    user = "daemon" if os.geteuid() == 0 else getpass.getuser()
    (port,) = free_ports(1)
    passphrase = "interop-passphrase"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for file in prefix / "usr/sbin/sshd", *prefix.glob("usr/lib/*/lib*.so.*"):
            shutil.copy(file, folder)
        for name, kind, phrase in ("host", "ed25519", ""), ("other", "ecdsa", ""), ("user", "ed25519", passphrase):
            keygen = prefix / "usr/bin/ssh-keygen"
            subprocess.run([keygen, "-q", "-a", "1", "-t", kind, "-N", phrase, "-f", folder / name], check=True)
        # Only one of the two host keys is known, as after a first login with ssh.
        (folder / "known_hosts").write_text(f"[{HOST}]:{port} {(folder / 'host.pub').read_text()}")
        (folder / "config").write_text(f"""
            ListenAddress {HOST}:{port}
            HostKey {folder}/other
            HostKey {folder}/host
            AuthorizedKeysFile {folder}/user.pub
            PasswordAuthentication no
            PidFile none
            StrictModes no
            MaxStartups 200
            Subsystem sftp internal-sftp
        """)
        for file in folder, *folder.iterdir():
            shutil.chown(file, user)
        credentials = {
            "sftp_username": user,
            "sftp_key_filename": str(folder / "user"),
            "sftp_key_passphrase": passphrase,
            "sftp_known_hosts": str(folder / "known_hosts"),
            "sftp_allow_agent": "false",
            "sftp_look_for_keys": "false",
        }
        command: list[str | Path] = ["env", f"LD_LIBRARY_PATH={folder}", folder / "sshd", "-D", "-e", "-f", folder / "config"]
        with serve(command, folder, lambda: socket.create_connection((HOST, port)).close(), user):
            yield Server(f"sftp://{HOST}:{port}{folder}/lake", credentials, None)
