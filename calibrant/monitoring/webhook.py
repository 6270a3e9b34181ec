"""Posting an alert to a Slack-compatible webhook, whose address is a secret."""

import json
import time
from html import escape
from urllib.request import getproxies, proxy_bypass

import httpx

_TIMEOUT_SECONDS = 10
_PAUSES = (0, 1, 3)


def post_alert(address: str, text: str) -> str | None:
    """Give None once it is delivered, and else why not, in words that never hold the address."""
    # Slack reads <...> as a mention or a link, and a column may be named anything.
    body = json.dumps({"text": escape(text, quote=False)})
    limits = {"timeout": httpx.Timeout(_TIMEOUT_SECONDS).as_dict()}
    problem = None
    for pause in _PAUSES:
        time.sleep(pause)
        try:
            request = httpx.Request(
                "POST",
                address,
                content=body,
                headers={"content-type": "application/json"},
                extensions=limits,
            )
            # The transport, unlike httpx's client, does not log the address.
            with httpx.HTTPTransport(proxy=_proxy(request.url)) as transport:
                status = transport.handle_request(request).status_code
        except (httpx.InvalidURL, httpx.UnsupportedProtocol):
            return "its address is not an http or https URL"
        except httpx.HTTPError as error:
            problem = f"it could not be reached ({type(error).__name__})"
            continue
        if status < 300:
            return None
        problem = f"it answered with status {status}"
        if status < 500 and status != 429:
            break
    return problem


def _proxy(url: httpx.URL) -> str | None:
    return None if proxy_bypass(url.host) else getproxies().get(url.scheme)
