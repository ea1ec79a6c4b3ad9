"""Recommend, Suggest and Publish, through each interface."""

import asyncio
import json
import runpy
import shutil

from benchmarks.peers import ROOT, environment_of
from benchmarks.rig import OTHER_CORE, SERVER_CORE
from benchmarks.workloads import is_full_list, publish_workload, workloads
from wherenext.datasets.publish import load
from wherenext.process.supervisor import WHERENEXT
from wherenext.transport.grpc_client import open_channel, remote_handler
from wherenext.v1.recommender_pb2 import RecommendResponse

_EVERYDAY = ("Recommend", "Suggest, prefix 3")


async def scoring(rig):
    await rig.empty_call()
    async with rig.service("scoring"):
        for name, workload in workloads(rig.dataset).items():
            await rig.over_grpc(name, workload, rig.settings.scoring_port, ["scoring", "valkey"])
    rig.report("One scoring worker")


async def workers(rig):
    """Both cores are open to the workers, which share them with the load generator."""
    work = workloads(rig.dataset)
    for count in (1, 2):
        settings = rig.on_new_ports(scoring_workers=count)
        async with rig.service("scoring", settings, (SERVER_CORE, OTHER_CORE)):
            for name in (name for name in work if name.endswith(("Recommend", "a call"))):
                title = f"{name}; workers: {count}"
                await rig.over_grpc(title, work[name], settings.scoring_port, ["scoring"], 16)
    rig.report("Scoring workers")


async def gateway(rig):
    settings, work, publishing = rig.settings, workloads(rig.dataset), publish_workload(rig.dataset)
    async with rig.service("scoring", cores=[OTHER_CORE]), rig.service("gateway"):
        for name in filter(work.get, _EVERYDAY):
            await _both_ways(rig, name, work[name], settings, ["gateway", "scoring"])
        async with rig.service("features", cores=[OTHER_CORE]):
            await _both_ways(rig, "Publish", publishing, settings, ["gateway", "kafka", "features"])
    rig.report("Through the gateway")


async def embedded(rig):
    home, work = rig.settings.home / "embedded", workloads(rig.dataset)
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    (home / "archive").mkdir()  # so that `demo` generates no city
    settings = rig.on_new_ports(home=home, models_url=rig.settings.models)
    async with rig.running("embedded", [*WHERENEXT, "demo"], settings):
        async with open_channel(f"127.0.0.1:{settings.grpc_port}") as channel:
            await load(rig.dataset, remote_handler(channel, "Publish"))
        await asyncio.sleep(5)
        for name in filter(work.get, _EVERYDAY):
            await _both_ways(rig, name, work[name], settings, ["embedded"])
        await _both_ways(rig, "Publish", publish_workload(rig.dataset), settings, ["embedded"])
    rig.report("Embedded")


async def _both_ways(rig, name, workload, settings, servers):
    await rig.over_grpc(name, workload, settings.grpc_port, servers)
    await rig.over_http(name, workload, settings.http_port, servers)


async def mlserver(rig):
    peer, workload = (
        environment_of("mlserver", rig.settings.cache),
        workloads(rig.dataset)["Recommend"],
    )
    v2 = runpy.run_path(next(peer.glob("lib/*/site-packages/mlserver/grpc/dataplane_pb2.py")))
    requests = [
        v2["ModelInferRequest"](
            model_name="recommend",
            inputs=[
                {
                    "name": "request",
                    "datatype": "BYTES",
                    "shape": [1],
                    "contents": {"bytes_contents": [request.SerializeToString()]},
                }
            ],
        ).SerializeToString()
        for request in workload.requests
    ]

    def check(reply):
        is_full_list(RecommendResponse.FromString(reply.outputs[0].batch.bytes_contents[0]))

    async with rig.service("scoring"):
        await rig.over_grpc("Recommend", workload, rig.settings.scoring_port, ["scoring"])
    for size, wait in ((16, 0.001), (24, 0.005), (32, 0.02)):
        settings = rig.on_new_ports()
        command = [peer / "bin" / "mlserver", "start", _repository(settings, size, wait)]
        ready = f"http://127.0.0.1:{settings.http_port}/v2/models/recommend/ready"
        async with (
            rig.running("mlserver", command, settings, probe=ready),
            open_channel(f"127.0.0.1:{settings.grpc_port}") as channel,
        ):
            path = "/inference.GRPCInferenceService/ModelInfer"
            call = channel.unary_unary(path, None, v2["ModelInferResponse"].FromString)
            name = f"MLServer, batches of {size} within {wait * 1000:g} ms"
            await rig.measure(name, call, requests, check, ["mlserver"])
    rig.report("Beside MLServer")


def _repository(settings, size, wait):
    """In the server's own process, with its logs and metrics off: the fastest way on one core."""
    (folder := settings.home / "mlserver").mkdir(exist_ok=True)
    shutil.copy(ROOT / "benchmarks" / "peers" / "mlserver_runtime.py", folder)
    server = {"host": "127.0.0.1", "http_port": settings.http_port, "grpc_port": settings.grpc_port}
    server |= {"debug": False, "parallel_workers": 0, "metrics_endpoint": None}
    server |= {"metrics_dir": str(folder / "metrics"), "environments_dir": str(folder / "envs")}
    model = {"name": "recommend", "implementation": "mlserver_runtime.Recommend"}
    model |= {"max_batch_size": size, "max_batch_time": wait}
    (folder / "settings.json").write_text(json.dumps(server))
    (folder / "model-settings.json").write_text(json.dumps(model))
    return folder
