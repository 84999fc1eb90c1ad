"""A model that makes the calls it is given, one a turn, in the wire format of each provider."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedModel(ThreadingHTTPServer):
    """`script` holds (tool, arguments), or functions of the results so far that return those."""

    daemon_threads = True

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.results, self.bodies = script, [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.finished = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def next_call(self, body, results):
        """None when there is nothing more to do, and for a client's requests on the side."""
        if not body.get("tools"):
            return None
        self.results = results
        if len(results) >= len(self.script):
            self.finished.set()
            return None
        step = self.script[len(results)]
        return (f"call_{len(results)}", *(step(results) if callable(step) else step))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.bodies.append(text)
        if "count" in self.path.lower():
            return self.reply("application/json", '{"input_tokens": 1, "totalTokens": 1}')
        if ":generateContent" in self.path:
            return self.reply("application/json", json.dumps(_candidate({"text": "{}"})))
        provider = next(each for path, each in _PROVIDERS.items() if path in self.path)
        events = provider(self.server, json.loads(text))
        lines = (
            (f"event: {event['type']}\n" if "type" in event else "")
            + f"data: {json.dumps(event)}\n\n"
            for event in events
        )
        return self.reply("text/event-stream", "".join(lines))

    def reply(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _text(value):
    if isinstance(value, dict):
        return "\n".join(_text(part) for key, part in value.items() if key != "type")
    return "\n".join(map(_text, value)) if isinstance(value, list) else str(value)


def _messages(model, body):
    blocks = [b for m in body["messages"] if isinstance(m["content"], list) for b in m["content"]]
    results = [_text(block["content"]) for block in blocks if block["type"] == "tool_result"]
    if call := model.next_call(body, results):
        block = {"type": "tool_use", "id": f"toolu_{call[0]}", "name": call[1], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{len(model.bodies)}", "type": "message", "role": "assistant"}
    message |= {"model": body["model"], "content": [], "usage": usage}
    end = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(model, body):
    outputs = (item for item in body["input"] if item.get("type", "").endswith("_call_output"))
    call = model.next_call(body, [_text(item["output"]) for item in outputs])
    if call is None:
        content = [{"type": "output_text", "text": "Done."}]
        item = {"type": "message", "role": "assistant", "content": content}
    elif isinstance(call[2], str):
        item = {"type": "custom_tool_call", "call_id": call[0], "name": call[1], "input": call[2]}
    else:
        item = {"type": "function_call", "call_id": call[0], "name": call[1]}
        item["arguments"] = json.dumps(call[2])
    response = {"id": f"resp_{len(model.bodies)}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def _contents(model, body):
    parts = [part for content in body["contents"] for part in content["parts"]]
    results = [_text(p["functionResponse"]["response"]) for p in parts if "functionResponse" in p]
    call = model.next_call(body, results)
    part = {"functionCall": {"name": call[1], "args": call[2]}} if call else {"text": "Done."}
    return [_candidate(part)]


def _candidate(part):
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


_PROVIDERS = {"/messages": _messages, "/responses": _responses, ":streamGenerate": _contents}
