"""Standard health and reflection. They need no key, so they are held to the same bounds as every other call."""

from collections.abc import AsyncIterator
from types import SimpleNamespace
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from suremark_services.router.calls import Call, Calls


def health_handler(calls: Calls, checks: health.aio.HealthServicer) -> grpc.GenericRpcHandler:
    async def asked(call: Call) -> Any:
        return call.question(health_pb2.HealthCheckRequest, await call.receive_one())

    async def check(call: Call) -> bytes:
        return bytes((await checks.Check(await asked(call), call.context)).SerializeToString())

    async def watch(call: Call) -> None:
        statuses = SimpleNamespace(write=lambda status: call.context.write(status.SerializeToString()))
        await checks.Watch(await asked(call), statuses)

    methods = {
        "Check": calls.handler("Check", check, public=True),
        "Watch": calls.handler("Watch", watch, streams=True, public=True),
    }
    return grpc.method_handlers_generic_handler(health.SERVICE_NAME, methods)


def reflection_handler(calls: Calls, service: str) -> grpc.GenericRpcHandler:
    servicer = reflection.aio.ReflectionServicer([service, health.SERVICE_NAME, reflection.SERVICE_NAME])

    async def questions(call: Call) -> AsyncIterator[Any]:
        while (data := await call.receive()) is not None:
            yield call.question(reflection_pb2.ServerReflectionRequest, data)

    async def reflect(call: Call) -> None:
        async for answer in servicer.ServerReflectionInfo(questions(call), call.context):
            await call.context.write(answer.SerializeToString())

    methods = {"ServerReflectionInfo": calls.handler("ServerReflectionInfo", reflect, streams=True, public=True)}
    return grpc.method_handlers_generic_handler(reflection.SERVICE_NAME, methods)
