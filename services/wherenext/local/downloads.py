"""Fetches Valkey, Kafka, Prometheus and, where needed, Java and Maven, without root."""

import asyncio
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rattler
from filelock import FileLock

from wherenext.common.console import say
from wherenext.errors import WherenextError

KAFKA_VERSION = "4.3.2"
_VALKEY, _JAVA, _MAVEN = "valkey-server 9.*", "openjdk 21.*", "maven 3.9.*"
_MIN_JAVA = 17  # what Kafka 4's broker needs

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>wherenext</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


class Programs:
    def __init__(self, cache: Path) -> None:
        cache.mkdir(parents=True, exist_ok=True)
        self._cache = cache.resolve()

    def valkey(self) -> Path:
        return self.conda(_VALKEY) / "bin" / "valkey-server"

    def prometheus(self) -> Path:
        return self.conda("prometheus") / "bin" / "prometheus"

    def java(self) -> Path:
        return _installed_java() or self.conda(_JAVA) / "lib" / "jvm" / "bin" / "java"

    def kafka_jars(self) -> Path:
        folder = self._cache / f"kafka-{KAFKA_VERSION}"
        with FileLock(self._cache / "kafka.lock"):
            if not (folder / "jars").exists():
                self._fetch_kafka(folder)
        return folder / "jars"

    def conda(self, spec: str) -> Path:
        """The prefix that holds one conda-forge package and its dependencies."""
        prefix = self._cache / re.sub(r"\W+", "-", spec).strip("-")
        with FileLock(self._cache / "conda.lock"):
            if not (prefix / ".complete").exists():
                say(f"Fetching {spec} from conda-forge into {self._cache}")
                try:
                    # On its own thread, because the caller's may be running an event loop.
                    with ThreadPoolExecutor(1) as thread:
                        thread.submit(asyncio.run, self._install(spec, prefix)).result()
                except Exception as error:  # rattler's errors share no base class
                    raise WherenextError(f"could not fetch {spec}: {error}") from error
                (prefix / ".complete").touch()
        return prefix

    async def _install(self, spec: str, prefix: Path) -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [spec],
            gateway=rattler.Gateway(cache_dir=self._cache / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, self._cache / "packages", show_progress=False)

    def _fetch_kafka(self, folder: Path) -> None:
        """Maven resolves Apache's jars, checks their checksums and honours the user's mirrors."""
        maven = shutil.which("mvn") or self.conda(_MAVEN) / "bin" / "mvn"
        java_home = self.java().resolve().parents[1]
        say(f"Fetching Apache Kafka {KAFKA_VERSION} from Maven Central into {self._cache}")
        folder.mkdir(exist_ok=True)
        (folder / "pom.xml").write_text(_POM)
        fetch = subprocess.run(
            [
                *(maven, "--batch-mode", "--quiet", "--strict-checksums", "--update-snapshots"),
                "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies",
                *("-DincludeScope=runtime", "-DoutputDirectory=partial"),
                f"-Dmaven.repo.local={self._cache / 'maven'}",
            ],
            cwd=folder,
            env={**os.environ, "JAVA_HOME": str(java_home)},
            capture_output=True,
            text=True,
        )
        if fetch.returncode:
            raise WherenextError(f"could not fetch Kafka:\n{(fetch.stdout + fetch.stderr)[:2000]}")
        (folder / "partial").rename(folder / "jars")


def _installed_java() -> Path | None:
    """The one on the PATH, if it is new enough. It reports its own home, even behind a shim."""
    java = shutil.which("java")
    if java is None:
        return None
    shown = subprocess.run(
        [java, "-XshowSettings:properties", "-version"], capture_output=True, text=True
    )
    properties = dict(re.findall(r"(java\.[\w.]+) = (.*)", shown.stderr))
    if float(properties.get("java.specification.version", 0)) < _MIN_JAVA:
        return None
    return Path(properties["java.home"]) / "bin" / "java"
