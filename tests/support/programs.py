"""Programs that the tests run: ours, and other people's."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from wherenext.local.downloads import Programs
from wherenext.process.supervisor import WHERENEXT, free_ports
from wherenext.settings import Settings

ROOT = Path(__file__).parents[2]


def run(*command, check=True, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def fetched(package, program=None):
    return Programs(Settings().cache).conda(package) / "bin" / (program or package)


def installed(program):
    """conda-forge lacks these, so `.ci/run` installs Debian's."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


@contextmanager
def serving(*command, **options):
    """Yields the process, its gRPC address and its greeting, and then presses Ctrl-C."""
    http, grpc = free_ports(2)
    with subprocess.Popen(
        [*map(str, command), f"--http-port={http}", f"--grpc-port={grpc}"],
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    ) as process:
        try:
            greeting = ""
            while "Ctrl-C" not in greeting:
                greeting += (line := process.stdout.readline())
                assert line, "it exited before it served"
            yield process, f"127.0.0.1:{grpc}", greeting
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)


def top_places(address, user="user-1"):
    return json.loads(run(*WHERENEXT, "recommend", user, "--address", address, "--json").stdout)


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
