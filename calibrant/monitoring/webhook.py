"""This posts a message to a Slack-compatible webhook, whose address is a secret."""

import json
import time
from html import escape
from urllib.request import getproxies, proxy_bypass

import httpx

_TIMEOUT_SECONDS = 10
_PAUSES = (0, 1, 3)
_LONGEST_PAUSE = 30


def post_alert(address: str, text: str) -> str | None:
    """Give None once it is delivered, and else why not, in words that never hold the address."""
    # Slack reads <...> as a mention or a link, and a column may be named anything.
    body = json.dumps({"text": escape(text, quote=False)})
    problem, asked = None, 0
    for pause in _PAUSES:
        time.sleep(max(pause, asked))
        try:
            response = _post(address, body)
        except (httpx.InvalidURL, httpx.UnsupportedProtocol):
            return "its address is not an http or https URL"
        except ValueError:
            return "the proxy that the environment names is of an unknown kind"
        except httpx.HTTPError as error:
            problem = f"it could not be reached ({type(error).__name__})"
            continue
        if (status := response.status_code) < 300:
            return None
        problem, wait = f"it answered with status {status}", response.headers.get("retry-after", "")
        asked = int(wait) if wait.isdecimal() else 0
        if (status < 500 and status != 429) or asked > _LONGEST_PAUSE:
            break
    return problem


def _post(address: str, body: str) -> httpx.Response:
    request = httpx.Request(
        "POST",
        address,
        content=body,
        headers={"content-type": "application/json"},
        extensions={"timeout": httpx.Timeout(_TIMEOUT_SECONDS).as_dict()},
    )
    # The transport, unlike httpx's client, does not log the address.
    with httpx.HTTPTransport(proxy=_proxy(request.url)) as transport:
        return transport.handle_request(request)


def _proxy(url: httpx.URL) -> str | None:
    """Find the proxy that the environment names, which may be a bare ``host:port``."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
