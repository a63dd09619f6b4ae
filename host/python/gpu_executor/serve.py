"""An `Mlp` on many GPUs and machines, by Ray Serve: `serve run gpu_executor.serve:app weights=PATH replicas=2`."""

from collections.abc import Mapping
from typing import Any

import numpy
from ray import serve
from ray.exceptions import RayActorError
from starlette.requests import Request
from starlette.responses import JSONResponse

from . import Mlp

# How many replicas a request goes to before it fails.
_TRIES = 4


@serve.deployment(max_ongoing_requests=64)
class Replica:
    """One resident model. Ray shows it only its own GPU."""

    def __init__(self, weights: Any, options: Mapping[str, Any]) -> None:
        self._mlp = Mlp(weights, **options)

    async def infer(self, x: Any) -> Any:
        return await self._mlp.infer_async(x)

    async def check_health(self) -> None:
        """Ray replaces it once its kernel or its GPU has failed."""
        await self.infer(numpy.zeros((1, self._mlp.inputs), "float32"))


@serve.deployment(max_ongoing_requests=1024, ray_actor_options={"num_cpus": 0})
class Front:
    """Sends a request again if its replica dies, which Ray does not. A model has no state, so that is safe."""

    def __init__(self, replicas: Any) -> None:
        self._replicas = replicas

    async def infer(self, x: Any) -> Any:
        for _ in range(_TRIES - 1):
            try:
                return await self._replicas.infer.remote(x)
            except RayActorError:
                continue
        return await self._replicas.infer.remote(x)

    async def __call__(self, request: Request) -> JSONResponse:
        """Answers `{"input": ROWS}` with `{"output": ROWS}`, in which what is not finite is null."""
        try:
            x = numpy.asarray((await request.json())["input"])
            if x.dtype.kind not in "iuf":
                raise TypeError("it holds something other than numbers")
        except (KeyError, TypeError, ValueError) as error:
            return JSONResponse({"error": f'the body must be {{"input": ROWS}}, with rows of numbers: {error!r}'}, 400)
        try:
            y = await self.infer(x.astype("float32"))
        except ValueError as error:
            return JSONResponse({"error": str(getattr(error, "cause", error))}, 400)
        return JSONResponse({"output": numpy.where(numpy.isfinite(y), y.astype(object), numpy.array(None)).tolist()})


def app(arguments: Mapping[str, Any]) -> serve.Application:
    """Takes `weights`, the number of `replicas`, the `gpus` of each, and the options of `Mlp`.

    Each replica has one GPU by default, or a part such as 0.25. With 0 it runs on the simulator.
    """
    options = dict(arguments)
    if "weights" not in options:
        raise ValueError(
            "`weights` is missing: give a file or folder that every machine has, or a name on Hugging Face"
        )
    weights, replicas, gpus = options.pop("weights"), int(options.pop("replicas", 1)), float(options.pop("gpus", 1))
    # The command line gives only text.
    numbers = {"blocks": int, "idle": float, "longest_stay": float}
    options = {name: numbers[name](value) if name in numbers else value for name, value in options.items()}
    replica = Replica.options(num_replicas=replicas, ray_actor_options={"num_gpus": gpus, "num_cpus": 0.5})  # type: ignore[attr-defined]
    return Front.bind(replica.bind(weights, {"device": "cuda" if gpus else "cpu", **options}))  # type: ignore[attr-defined]
