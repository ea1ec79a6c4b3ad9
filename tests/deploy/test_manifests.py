"""The manifests, the compose file and the Dockerfile, as far as they run without containers."""

import asyncio
import json
import os
import re
import shutil
import sys
from functools import partial
from pathlib import Path

import aiohttp
import pytest
import trustme
import yaml

from tests.support.api import eventually
from tests.support.builders import SERVICE_KEY
from tests.support.programs import ROOT, fetched, run
from wherenext.errors import WherenextError
from wherenext.process.supervisor import Processes, free_ports
from wherenext.settings import Settings
from wherenext.transport.access.admission import require_authentication

OVERLAYS = ["trial", "production", "gpu"]
BIN = Path(sys.executable).parent


def kubectl(*arguments, **options):
    return run(fetched("kubernetes-client", "kubectl"), *arguments, **options)


def rendered(overlay):
    return kubectl("kustomize", ROOT / "deploy/k8s/overlays" / overlay).stdout


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A real kube-apiserver, whose namespace demands the restricted Pod Security Standard."""
    home, (client, peer, port) = tmp_path_factory.mktemp("cluster"), free_ports(3)
    authority = trustme.CA(key_type=trustme.KeyType.RSA)
    issued = authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
    authority.cert_pem.write_to_path(home / "ca")
    issued.private_key_and_cert_chain_pem.write_to_path(pem := home / "server")
    (home / "tokens").write_text("test,admin,1,system:masters\n")
    store = f"http://127.0.0.1:{client}"
    etcd = {"data-dir": home / "etcd", "listen-peer-urls": f"http://127.0.0.1:{peer}"}
    etcd |= {"listen-client-urls": store, "advertise-client-urls": store}
    server = {"etcd-servers": store, "bind-address": "127.0.0.1", "secure-port": port}
    server |= {"advertise-address": "127.0.0.1", "endpoint-reconciler-type": "none"}
    server |= {"token-auth-file": home / "tokens", "service-account-issuer": "test"}
    server |= dict.fromkeys(("tls-cert-file", "tls-private-key-file"), pem)
    server |= dict.fromkeys(("service-account-key-file", "service-account-signing-key-file"), pem)
    reach = (
        f"--server=https://127.0.0.1:{port}",
        "--token=test",
        f"--certificate-authority={home}/ca",
    )
    reach += (f"--cache-dir={home}/cache", f"--kubeconfig={os.devnull}")
    with Processes(home / "logs") as processes:
        for package, name, options in (
            ("etcd", "etcd", etcd),
            ("kubernetes-server", "kube-apiserver", server),
        ):
            processes.start(
                name, [fetched(package, name), *(f"--{k}={v}" for k, v in options.items())]
            )
        asyncio.run(processes.wait_for_port("kube-apiserver", port))
        create = *reach, "create", "namespace", "wherenext"
        asyncio.run(
            eventually(lambda: asyncio.sleep(0, not kubectl(*create, check=False).returncode))
        )
        kubectl(
            *reach, "label", "namespace", "wherenext", "pod-security.kubernetes.io/warn=restricted"
        )
        yield reach
        processes.stop("kube-apiserver", 9)


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_a_real_api_server_accepts_the_overlay_without_a_warning(cluster, overlay):
    apply = (
        *cluster,
        "apply",
        "--dry-run=server",
        "--validate=strict",
        "--warnings-as-errors",
        "-f-",
    )
    assert kubectl(*apply, input=(manifests := rendered(overlay))).stdout.count("dry run") >= 18
    for right, wrong in (
        ("readinessProbe", "readyProbe"),
        ("runAsNonRoot: true", "runAsNonRoot: false"),
    ):
        assert kubectl(*apply, input=manifests.replace(right, wrong), check=False).returncode
    assert "kind: Secret" not in manifests


def containers_of(overlay):
    """By name: the command, the environment and the probes' paths."""
    documents = list(yaml.safe_load_all(rendered(overlay)))
    maps = {d["metadata"]["name"]: d["data"] for d in documents if d["kind"] == "ConfigMap"}
    found = {}
    for document in (d for d in documents if d["kind"] in ("Deployment", "CronJob")):
        spec = document["spec"].get("jobTemplate", document)["spec"]
        [container] = spec["template"]["spec"]["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"] and container["resources"]
        environment = maps[container["envFrom"][0]["configMapRef"]["name"]] | {
            each["name"]: each.get("value", "1") for each in container.get("env", ())
        }
        probes = [container[key]["httpGet"]["path"] for key in container if key.endswith("Probe")]
        name = document["metadata"]["name"].removeprefix("wherenext-")
        found[name] = container["command"], environment, probes
    return found


def compose_services():
    environment = os.environ | {"WHERENEXT_SERVICE_KEYS": SERVICE_KEY}
    config = run(fetched("docker-compose"), "config", "--format", "json", cwd=ROOT, env=environment)
    probes = {"gateway": ["/readyz"], "features": ["/readyz"], "scoring": ["/readyz"], "topics": []}
    return {
        name: (
            ["wherenext", *service["command"]],
            service["environment"],
            probes.get(name, ["/metrics"]),
        )
        for name, service in json.loads(config.stdout)["services"].items()
        if "build" in service
    }


async def start_each(containers, site, folder):
    """`site` replaces only what says where things are, and stands in for the Secret.

    Returns whether each job failed.
    """
    http, grpc, scoring = map(str, free_ports(3))
    site |= {"HOME": folder, "HTTP_PORT": http, "GRPC_PORT": grpc, "SCORING_PORT": scoring}
    site |= {"SCORING_ADDRESS": f"dns:///127.0.0.1:{scoring}", "PREFIX": f"wherenext-{http}"}
    site |= {"MODELS_URL": folder / "models", "ARCHIVE_URL": folder / "archive"}
    site |= {"SERVICE_KEYS": SERVICE_KEY, "HOST": "127.0.0.1", "SCORING_WORKERS": 1}
    with Processes(folder / "logs") as processes:
        ports = dict(zip(containers, free_ports(len(containers)), strict=True))
        # As in a cluster, the services do not wait for their topics to be made.
        for names in (("gateway", "features", "scoring", "topics"), ("archiver", "trainer")):
            for name in names:
                command, environment, _ = containers[name]
                settings = {k.lower()[10:] for k in environment if k.startswith("WHERENEXT_")}
                assert settings <= Settings.model_fields.keys()
                assert environment["WHERENEXT_HOST"] == "0.0.0.0"
                own = site | {"METRICS_PORT": ports[name]} | site.get(name, {})
                own = {f"WHERENEXT_{k}": str(value) for k, value in own.items() if k.isupper()}
                moved = {k: v.replace("/tls/", f"{folder}/tls/") for k, v in environment.items()}
                processes.start(name, [BIN / command[0], *command[1:]], moved | own)
            for name in names:
                for path in containers[name][2]:
                    await eventually(partial(passes, processes, name, ports[name], path))
                if not containers[name][2]:
                    await processes.finish(name)
        reports = [folder / "models" / "jobs" / f"{job}.json" for job in ("archiver", "trainer")]
        await eventually(lambda: asyncio.sleep(0, all(map(Path.exists, reports))))
        processes.terminate_all()
    return [json.loads(report.read_text())["failed"] for report in reports]


async def passes(processes, name, port, path):
    processes.require_running(name)
    try:
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}{path}") as reply:
            return reply.ok
    except aiohttp.ClientError:
        return False


@pytest.mark.parametrize("source", ["trial", "compose"])
async def test_each_containers_command_and_environment_start_it(source, servers, tmp_path):
    containers = await asyncio.to_thread(
        compose_services if source == "compose" else lambda: containers_of(source)
    )
    site = {"KAFKA_SERVERS": servers.settings.kafka_servers}
    site["VALKEY_URL"] = servers.settings.valkey_url.get_secret_value()
    assert await start_each(containers, site, tmp_path) == [False, False]


async def test_productions_start_on_tls_scram_and_a_valkey_cluster(
    secured, valkey_cluster, tmp_path
):
    (tmp_path / "tls").mkdir()
    for name, path in {
        "tls.crt": secured.tls_cert_file,
        "tls.key": secured.tls_key_file,
        "ca.crt": secured.kafka_ca_file,
    }.items():
        shutil.copy(path, tmp_path / "tls" / name)
    site = {"KAFKA_SERVERS": secured.kafka_servers, "KAFKA_CA_FILE": secured.kafka_ca_file}
    site |= {"KAFKA_USERNAME": "app", "KAFKA_PASSWORD": secured.kafka_password.get_secret_value()}
    site |= {
        "VALKEY_URL": valkey_cluster.valkey_url.get_secret_value(),
        "topics": {"KAFKA_USERNAME": "admin"},
    }
    site["JWKS_URL"] = "http://127.0.0.1:9/never-called"
    containers = await asyncio.to_thread(containers_of, "production")
    assert await start_each(containers, site, tmp_path) == [False, False]


def test_the_gpu_overlay_differs_only_in_its_device_and_never_runs_on_the_cpu(tmp_path):
    on_gpu, production = containers_of("gpu"), containers_of("production")
    command, environment, _ = on_gpu["scoring"]
    device = {"WHERENEXT_DEVICE": environment.pop("WHERENEXT_DEVICE")}
    assert on_gpu == production
    done = run(BIN / command[0], *command[1:], env=os.environ | device, check=False, cwd=tmp_path)
    assert done.returncode == 1 and "no CUDA provider" in done.stderr
    with pytest.raises(WherenextError, match="SERVICE_KEYS"):  # so the Secret cannot be left empty
        require_authentication(Settings(host=environment["WHERENEXT_HOST"]))


@pytest.mark.parametrize(
    ("target", "has", "lacks"),
    [
        ("serving", "onnxruntime", "torch"),
        ("gpu", "onnxruntime-gpu", "onnxruntime"),
        ("trainer", "torch", "onnxruntime-gpu"),
    ],
)
def test_each_images_dependencies_install_from_what_it_copies(tmp_path, target, has, lacks):
    stages = {
        re.match(r"\S+ AS (\w+)", s)[1]: s
        for s in (ROOT / "Dockerfile").read_text().split("\nFROM ")[1:]
    }
    for *sources, into in map(str.split, re.findall(r"(?m)^COPY (.*)", stages["source"])):
        for source in sources:
            (tmp_path / into).parent.mkdir(exist_ok=True)
            run("cp", "-a", ROOT / source, tmp_path / into)
    run(BIN / "uv", "venv", "--python", sys.executable, tmp_path / "env")
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "UV_SYSTEM_CERTS": "1"}
    environment |= {"VIRTUAL_ENV": str(tmp_path / "env"), "UV_CONSTRAINT": "constraints.txt"}
    [install] = re.findall(r"(?m)^RUN (.*)", stages[target])
    run("sh", "-c", install, cwd=tmp_path, env=environment)
    names = [
        line.split("==")[0]
        for line in run(BIN / "uv", "pip", "freeze", env=environment).stdout.split()
    ]
    assert has in names and lacks not in names

    modules = (
        "wherenext.models.training.pipeline"
        if target == "trainer"
        else "wherenext.local.stack, wherenext.scoring.service"
    )
    check = (
        f"import s3fs, {modules}, wherenext.local.prometheus as p; print(p.ALERT_RULES.read_text())"
    )
    assert "alert:" in run(tmp_path / "env/bin/python", "-c", check, cwd=tmp_path / "env").stdout
    if target == "gpu":
        command = tmp_path / "env/bin/wherenext", "run", "scoring"
        hidden = {"WHERENEXT_DEVICE": "cuda", "CUDA_VISIBLE_DEVICES": ""}
        assert (
            "cannot use the device cuda"
            in run(*command, env=environment | hidden, check=False, timeout=60).stderr
        )
