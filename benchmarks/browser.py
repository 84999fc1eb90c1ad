"""Guarded navigate-and-read against plain Playwright, on a page with 20 subresources.

Run: python benchmarks/browser.py [ROUNDS]. Needs the `browser` extra, Chromium, and Linux for the
CPU time. The guarded side includes the MCP client and endpoint, the audit log and the sanitizer.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import threading
import time
from contextlib import AsyncExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from playwright.async_api import async_playwright
from timing import report

from agentguard import Gate, Policy
from agentguard.audit import JsonlSink
from agentguard.browser import Workbench, chromium

SUBRESOURCES = {
    **{f"/{n}.css": ("text/css", f".c{n} {{ margin: {n}px }}") for n in range(5)},
    **{f"/{n}.js": ("text/javascript", f"window.v{n} = {n};") for n in range(5)},
    **{
        f"/{n}.svg": (
            "image/svg+xml",
            '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40"/>',
        )
        for n in range(10)
    },
}
TAGS = {
    "css": "<link rel=stylesheet href={}>",
    "js": "<script src={}></script>",
    "svg": "<img src={} alt=Chart>",
}
PAGE = (
    "<!doctype html><title>Article</title>"
    + "".join(TAGS[path.partition(".")[2]].format(path) for path in SUBRESOURCES)
    + "".join(
        f"<h2>Part {n}</h2><p class=c{n % 5}>{'Some words to read. ' * 12}<a href=/{n}>More</a></p>"
        for n in range(50)
    )
)
served: list[str] = []


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        served.append(self.path)
        kind, text = SUBRESOURCES.get(self.path, ("text/html", PAGE))
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass


def cpu_seconds() -> float:
    """Of this process and all under it: Playwright's drivers and both browsers."""
    parents, ticks = {}, {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        id = int(stat.parent.name)
        parents[id], ticks[id] = int(fields[1]), sum(map(int, fields[11:15]))
    family = [os.getpid()]
    for parent in family:
        family += [id for id in parents if parents[id] == parent]
    return sum(ticks[id] for id in family) / os.sysconf("SC_CLK_TCK")


async def main(rounds: int, calls: int = 5) -> None:
    site = ThreadingHTTPServer(("127.0.0.1", 0), Site)
    site.socket.listen(128)
    threading.Thread(target=site.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{site.server_port}/"
    async with AsyncExitStack() as stack:
        enter, folder = (
            stack.enter_async_context,
            stack.enter_context(tempfile.TemporaryDirectory()),
        )
        policy = Policy(workspace=folder, network={"unknown": "deny"})
        bench = await enter(Workbench(Gate(policy, audit=JsonlSink(f"{folder}/audit.jsonl"))))
        headers = {"Authorization": f"Bearer {bench.token}"}
        http = await enter(httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False))
        client = await enter(Client(streamable_http_client(bench.url, http_client=http)))
        playwright = await enter(async_playwright())
        browser = await playwright.chromium.launch(
            executable_path=chromium.find(policy), args=chromium.QUIET_FLAGS
        )
        page = await (await enter(browser)).new_page()

        async def plain() -> str:
            await page.goto(url)
            return await page.content()

        async def guarded() -> str:
            await client.call_tool("browser_navigate", {"url": url})
            return (await client.call_tool("browser_get_content", {})).structured_content["content"]

        samples: dict[object, list[tuple[float, float]]] = {plain: [], guarded: []}
        for _ in range(rounds + 1):
            for contender, times in samples.items():
                cpu, start = cpu_seconds(), time.perf_counter()
                for _ in range(calls):
                    served.clear()
                    assert "Part 49" in await contender() and set(SUBRESOURCES) <= set(served)
                times.append(((time.perf_counter() - start) / calls, (cpu_seconds() - cpu) / calls))
    for index, clock in enumerate(("wall time", "CPU of all processes")):
        # The first round warms up.
        base, ours = ([sample[index] for sample in times[1:]] for times in samples.values())
        report(f"plain Playwright, {clock} (ms)", statistics.median(base) * 1000)
        ratio = statistics.median(a / b for a, b in zip(ours, base, strict=True))
        report(f"guarded over MCP / plain, {clock}", ratio, at_most=1.5)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 10))
