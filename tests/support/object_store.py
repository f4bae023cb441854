"""An S3 server (SeaweedFS) on loopback, and a proxy in front of it that can simulate an outage."""

import json
import os
import shutil
import socket
import socketserver
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress

import pytest

ACCESS_KEY, READ_ONLY_KEY, SECRET_KEY = "writer", "reader", "test-secret"
_IDENTITIES = {ACCESS_KEY: ["Admin", "Read", "List", "Write"], READ_ONLY_KEY: ["Read", "List"]}
_SERVICES = ("master", "volume", "filer", "s3")


def connect(endpoint):
    """A client that shares no code with the product."""
    import botocore.session

    return botocore.session.Session().create_client(
        "s3",
        region_name="us-east-1",
        endpoint_url=endpoint,
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
    )


def get_environment(endpoint):
    """With these variables, no client contacts another endpoint or the metadata service."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


@contextmanager
def serve_object_store(directory):
    """Yields the endpoint URL. The AWS variables point to it meanwhile."""
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET_KEY}], "actions": acts}
        for key, acts in _IDENTITIES.items()
    ]
    (directory / "s3.json").write_text(json.dumps({"identities": identities}))
    with ExitStack() as stack:
        ports = {
            f"{service}.port{suffix}": stack.enter_context(
                socket.create_server(("127.0.0.1", 0))
            ).getsockname()[1]
            for service in _SERVICES
            for suffix in ("", ".grpc")
        }
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    options = ports | {
        "dir": directory,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.peers": "none",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 100,
        "volume.minFreeSpace": "100MiB",
        "s3": "true",
        "s3.config": directory / "s3.json",
        "s3.port.iceberg": 0,
    }
    with pytest.MonkeyPatch.context() as patch, (directory / "log").open("w") as log:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
        process = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)
        try:
            for name, value in get_environment(endpoint).items():
                patch.setenv(name, value)
            _wait_until_writable(endpoint, process, directory / "log")
            yield endpoint
        finally:
            process.kill()
            process.wait()


def _wait_until_writable(endpoint, process, log):
    client, deadline = connect(endpoint), time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(Exception):
            client.create_bucket(Bucket="test")
        with suppress(Exception):
            return client.put_object(Bucket="test", Key="ready", Body=b"ready")
        time.sleep(0.2)
    raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text()[-2000:]}")


@pytest.fixture(scope="session")
def object_store(tmp_path_factory):
    if shutil.which("weed") is None:
        pytest.skip("SeaweedFS (weed) is not on PATH")
    with serve_object_store(tmp_path_factory.mktemp("seaweedfs")) as endpoint:
        yield endpoint


@pytest.fixture
def bucket(object_store, tmp_path, monkeypatch):
    """The URL of an empty prefix."""
    monkeypatch.setenv("LABELENGINE_CACHE", str(tmp_path / "cache"))
    return f"s3://test/{uuid.uuid4().hex[:8]}"


def upload_directory(directory, url):
    client = connect(os.environ["AWS_ENDPOINT_URL"])
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    for path in directory.rglob("*"):
        if path.is_file():
            key = f"{prefix}/{path.relative_to(directory)}"
            client.put_object(Bucket=bucket, Key=key, Body=path.read_bytes())
    return url


class Proxy(socketserver.ThreadingTCPServer):
    """Forwards to the object store until `is_down`, which `fail_on(request_line)` can set."""

    daemon_threads = True
    is_down = False
    fail_on = None

    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), None)
        self.upstream_address = "127.0.0.1", int(endpoint.rpartition(":")[2])
        self.requests = []

    def finish_request(self, client, _):
        with socket.create_connection(self.upstream_address) as upstream:
            threading.Thread(target=self._forward, args=(upstream, client), daemon=True).start()
            self._forward(client, upstream)

    def _forward(self, source, destination):
        with suppress(OSError):
            while data := source.recv(2**16):
                if data.startswith((b"GET /", b"HEAD /", b"PUT /", b"POST /", b"DELETE /")):
                    self.requests.append(line := data.partition(b" HTTP/")[0].decode())
                    self.is_down |= bool(self.fail_on and self.fail_on(line))
                if self.is_down:
                    break
                destination.sendall(data)
        for connection in (source, destination):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def proxy(object_store, bucket, monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    with Proxy(object_store) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        for name, value in get_environment(f"http://127.0.0.1:{server.server_address[1]}").items():
            monkeypatch.setenv(name, value)
        yield server
        server.shutdown()
