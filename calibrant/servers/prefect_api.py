"""Prefect's server on the port that is given. It starts a second sooner than by its own command."""

import gc
import sys

import uvicorn

from calibrant.servers.processes import HOST

if __name__ == "__main__":
    gc.set_threshold(100_000)
    app = "prefect.server.api.server:create_app"
    uvicorn.run(app, factory=True, host=HOST, port=int(sys.argv[1]), access_log=False)
