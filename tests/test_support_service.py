"""examples/support_service as a real server, which is killed while a refund waits."""

import json
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[1] / "examples" / "support_service"

httpx2 = pytest.importorskip("httpx2")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="hands a socket to a child")


@contextmanager
def service(folder):
    with socket.create_server(("127.0.0.1", 0)) as listener, open(folder / "log", "a") as log:
        url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        words = ["-m", "uvicorn", "--app-dir", EXAMPLE, "--fd", str(fd), "scripted:app"]
        server = subprocess.Popen([sys.executable, *words], cwd=folder, pass_fds=[fd], stderr=log)
    try:
        with httpx2.Client(base_url=url, timeout=90, trust_env=False) as client:

            def send(user, path, **body):
                method = "GET" if path == "/approvals" else "POST"
                done = client.request(method, path, json=body, headers={"x-user": user})
                return done.json() if done.is_success else (done.status_code, done.text)

            yield send
    finally:
        server.kill()
        server.wait()


def test_the_service_through_a_restart(tmp_path):
    for package in ("fastapi", "uvicorn", "pydantic_ai"):
        pytest.importorskip(package)

    with service(tmp_path) as send:
        assert send("ann", "/chats/1", text="refund A1 99.90") == {"reply": "Refunded 99.90 on A1."}
        assert "Sent" in send("ann", "/chats/1", text="mail ann@home.example")["reply"]
        for to in ("ann@other.example", "x@other.example, a@example.com"):
            assert "own address" in send("ann", "/chats/1", text=f"mail {to}")["reply"]
        (anns,) = send("ann", "/chats/1", text="refund A2 350")["waiting"]
        (marias,) = send("maria", "/chats/1", text="refund M1 200")["waiting"]

    with service(tmp_path) as send:
        assert [request["id"] for request in send("omar", "/approvals")] == [anns, marias]
        assert [request["id"] for request in send("ann", "/approvals")] == [anns]
        assert send("bolt-lee", "/approvals") == send("bolt-ann", "/approvals") == []
        assert send("bolt-lee", f"/approvals/{anns}", approve=True)[0] == 404
        for user, id in ("ann", anns), ("maria", marias):
            status, why = send(user, f"/approvals/{id}", approve=True)
            assert status == 403 and "is that user" in why
            assert send(user, "/chats/1") == {"waiting": [id]}

        assert send("omar", f"/approvals/{marias}", approve=False, note="Offer a voucher.")
        assert "Offer a voucher." in send("maria", "/chats/1")["reply"]
        answered = send("maria", f"/approvals/{anns}", approve=True, amount="150")
        assert answered == {"state": "answered"}
        reply = send("ann", "/chats/1")["reply"]
        assert reply.startswith("Refunded 150 on A2.") and "The approver changed" in reply

        def refund(number):
            return send("ann", f"/chats/race{number}", text="refund A3 100")["reply"]

        with ThreadPoolExecutor(8) as pool:
            assert sum("50.1 is left" in reply for reply in pool.map(refund, range(8))) == 6
        assert "Refunded" in send("bolt-ann", "/chats/1", text="refund B1 100")["reply"]

    with closing(sqlite3.connect(tmp_path / "state" / "shop.db")) as shop:
        paid = shop.execute("SELECT shop, amount FROM refunds").fetchall()
    assert paid == [*(("acme", each) for each in ("99.90", "150", "100", "100")), ("bolt", "100")]
    assert (tmp_path / "log").read_text().count("Waiting for a manager") == 2
    events = map(json.loads, (tmp_path / "state" / "audit.jsonl").read_text().splitlines())
    (ran,) = (event for event in events if event.get("outcome") == "approved")
    assert (ran["tenant"], ran["user"], ran["answered_by"]) == ("acme", "ann", "maria")
    assert (ran["proposed"]["amount"], ran["arguments"]["amount"]) == ("350", "150")
