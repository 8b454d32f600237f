"""A web application whose workers share one rate limit and one list of hot paths.

    gunicorn --workers 4 web_app:application

Each client gets 100 requests a minute, whichever workers serve them. /hot reports the last
minute's most requested paths. Both outlive a restart, in the folder that STATE_FOLDER names.
"""

import json
import math
import os
from pathlib import Path

from countmin import RateLimiter, WindowedSketch

STATE = Path(os.environ.get("STATE_FOLDER", "."))

limiter = RateLimiter(100, per=60, shared=STATE / "limits.cms")
hot_paths = WindowedSketch(window=60, top=10, shared=STATE / "hot-paths.cms")


def application(request, start_response):
    def reply(status, body, *headers):
        start_response(status, [("Content-Type", "application/json"), *headers])
        return [json.dumps(body).encode()]

    # Behind a proxy, take the client's address from the header that the proxy sets.
    client, path = request["REMOTE_ADDR"], request["PATH_INFO"]
    if not limiter.allow(client):
        seconds = max(1, math.ceil(limiter.retry_after(client)))
        return reply("429 Too Many Requests", {"error": "slow down"}, ("Retry-After", str(seconds)))
    if path == "/hot":
        return reply("200 OK", {"requests": hot_paths.total(), "paths": hot_paths.most_common()})
    hot_paths.add(path)
    return reply("200 OK", {"path": path, "worker": os.getpid()})
