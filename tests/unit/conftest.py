import secrets

import fsspec
import pytest
from moto.server import ThreadedMotoServer

from wherenext.process.supervisor import free_ports


@pytest.fixture(scope="session")
def s3():
    [port] = free_ports(1)
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        fsspec.filesystem("s3").mkdir("bucket")
        yield "s3://bucket"
    server.stop()


@pytest.fixture(params=["folder", "s3"])
def url(request, tmp_path):
    root = request.getfixturevalue("s3") if request.param == "s3" else tmp_path
    return f"{root}/{secrets.token_hex(4)}"
