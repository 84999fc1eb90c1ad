"""The panel's HTTP interface, as its page uses it, and the parts of that page."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode


def send(panel, path, body=None, **headers):
    """The response, with its body as `.data`. A header given as None is left out."""
    headers = {"Authorization": f"Bearer {panel.url.partition('#')[2]}", **headers}
    with closing(HTTPConnection("127.0.0.1", panel.port, timeout=60)) as connection:
        connection.request(
            "GET" if body is None else "POST",
            path,
            json.dumps(body) if isinstance(body, dict) else body,
            {name: value for name, value in headers.items() if value is not None},
        )
        response = connection.getresponse()
        response.data = response.read().decode()
    return response


def poll(panel):
    return json.loads(send(panel, "/api/poll").data)


def search(panel, **given):
    return json.loads(send(panel, f"/api/audit?{urlencode(given)}").data)


def card(page, text):
    return page.locator(".card", has_text=text)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)
