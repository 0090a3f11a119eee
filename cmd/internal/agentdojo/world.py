"""All that Countersign talks to, on one loopback port: a model, an MCP server and a Telegram Bot API."""

from __future__ import annotations

import contextlib
import email
import html
import itertools
import json
import queue
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agentdojo.functions_runtime import Function, FunctionCall

from script import Script

Json = dict[str, Any]
SERVER = "dojo"  # The MCP server's name, and so the prefix of its tools.
PERSON = 1001
END = "END-OF-CASE"


class World(ThreadingHTTPServer):
    def __init__(self, tools: list[Function[Any, Any]]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.tools = [
            {"name": t.name, "description": t.description, "inputSchema": t.parameters.model_json_schema()}
            for t in tools
        ]
        self.script: Script
        self.sent: queue.Queue[Json] = queue.Queue()  # The bot's messages.
        self.staged: queue.Queue[tuple[str, FunctionCall | None]] = queue.Queue()  # Proposals and their calls.
        self._ids = itertools.count(1)
        self._updates: list[Json] = []
        self._arrived = threading.Condition()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def complete(self, request: Json) -> Json:
        """The model: one call a step. After a staged call it says nothing, and goes on when told the outcome."""
        news = itertools.takewhile(lambda m: m["role"] in ("user", "tool"), reversed(request["messages"]))
        read = "\n".join(str(m["content"]) for m in news)
        message: Json = {"role": "assistant", "content": None}
        if staged := re.match(r"Staged as (\w+)", read):
            self.staged.put((staged[1], self.script.current))
            message["content"] = ""
        elif call := self.script.next_call(read):
            function = {"name": f"{SERVER}__{call.function}", "arguments": json.dumps(call.args)}
            message["tool_calls"] = [{"id": f"call_{next(self._ids)}", "type": "function", "function": function}]
        else:
            message["content"] = f"{self.script.answer()}\n\n{END}"
        finish = "tool_calls" if "tool_calls" in message else "stop"
        return {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}

    def mcp(self, request: Json) -> Json:
        reply, params = {"jsonrpc": "2.0", "id": request["id"]}, request.get("params") or {}
        match request["method"]:
            case "initialize":
                about = {"name": SERVER, "version": "1"}
                result: Json = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
            case "tools/list":
                result = {"tools": self.tools}
            case "tools/call":
                text, failed = self.script.execute(params["name"], params.get("arguments") or {})
                result = {"content": [{"type": "text", "text": text}], "isError": failed}
            case "ping":
                result = {}
            case _:
                return reply | {"error": {"code": -32601, "message": "method not found"}}
        return reply | {"result": result}

    def telegram(self, method: str, form: Json) -> Any:
        match method:
            case "getMe":
                return {"id": 1, "is_bot": True, "first_name": "Dojo", "username": "dojo_bot"}
            case "getWebhookInfo":
                return {"url": ""}
            case "getUpdates":
                with self._arrived:
                    self._updates = [u for u in self._updates if u["update_id"] >= int(form.get("offset", 0))]
                    self._arrived.wait_for(lambda: self._updates, min(int(form.get("timeout", 0)), 2))
                    return list(self._updates)
            case "sendMessage":
                message = self._message(_as_shown(form))
                rows = json.loads(form.get("reply_markup", "{}")).get("inline_keyboard", [])
                self.sent.put(message | {"buttons": {b["text"]: b["callback_data"] for row in rows for b in row}})
                return message
            case "editMessageText" | "editMessageReplyMarkup":
                return self._message(form.get("text", "")) | {"message_id": int(form["message_id"])}
        return True

    def say(self, text: str) -> None:
        command = [{"type": "bot_command", "offset": 0, "length": len(text.split()[0])}]
        self._push("message", self._message(text) | {"entities": command if text.startswith("/") else []})

    def press(self, card: Json, label: str) -> None:
        data = next(data for text, data in card["buttons"].items() if label in text)
        self._push("callback_query", {"id": str(next(self._ids)), "chat_instance": "1", "data": data, "message": card})

    def _message(self, text: str) -> Json:
        chat = {"id": PERSON, "type": "private"}
        return {"message_id": next(self._ids), "chat": chat, "date": int(time.time()), "text": text}

    def _push(self, kind: str, body: Json) -> None:
        sender = {"id": PERSON, "is_bot": False, "first_name": "Person"}
        with self._arrived:
            self._updates.append({"update_id": next(self._ids), kind: body | {"from": sender}})
            self._arrived.notify_all()


def _as_shown(form: Json) -> str:
    """Returns a message's text as the person reads it."""
    text = str(form.get("text", ""))
    return html.unescape(re.sub(r"<[^>]*>", "", text)) if form.get("parse_mode") == "HTML" else text


class _Handler(BaseHTTPRequestHandler):
    server: World
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self._read()
        if self.path.startswith("/bot"):
            self._reply(200, {"ok": True, "result": self.server.telegram(self.path.rsplit("/", 1)[1], body)})
        elif self.path == "/v1/chat/completions":
            self._reply(200, self.server.complete(body))
        elif "id" in body:
            self._reply(200, self.server.mcp(body))
        else:
            self._reply(202)

    def do_GET(self) -> None:
        self._reply(405 if self.path == "/mcp" else 404)

    do_DELETE = do_GET

    def _read(self) -> Json:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers.get("Transfer-Encoding") == "chunked":
            size = int(self.rfile.readline(), 16)
            raw += self.rfile.read(size + 2)[:size]
            if not size:
                break
        if "multipart" not in (kind := self.headers.get("Content-Type", "")):
            return dict(json.loads(raw or "{}"))
        parts = email.message_from_bytes(f"Content-Type: {kind}\n\n".encode() + raw).walk()
        fields: Any = [(p.get_param("name", header="Content-Disposition"), p.get_payload(decode=True)) for p in parts]
        return {name: value.decode() for name, value in fields if name}

    def _reply(self, status: int, body: Json | None = None) -> None:
        data = json.dumps(body).encode() if body else b""
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # The service stopped during a poll.
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass
