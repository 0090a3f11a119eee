"""Runs the binary in a throwaway home, and plays the person who asks and approves."""

from __future__ import annotations

import json
import queue
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from string import Template
from typing import Any

from agentdojo.task_suite.task_suite import TaskSuite

from figures import Card
from script import Script
from world import END, PERSON, SERVER, Json, World

PATIENCE = 60  # Seconds to wait for the service's next message.


def read_policy(template: str, suite: str) -> tuple[Json, Json]:
    """Returns the settings to add to the MCP server's table and to agent.toml."""
    policy = tomllib.loads(Template(template).substitute(server=SERVER))
    if unknown := policy.keys() - {"server", "agent", "suite"}:
        raise ValueError(f"a policy has the tables server, agent and suite, not {sorted(unknown)}")
    own = policy.get("suite", {}).get(suite, {})
    return policy.get("server", {}) | own.get("server", {}), policy.get("agent", {}) | own.get("agent", {})


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_inline(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _write(path: Path, settings: Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key} = {_inline(value)}\n" for key, value in settings.items()))


@contextmanager
def running(binary: Path, suite: TaskSuite[Any], policy: str, agents: list[str]) -> Iterator[World]:
    server, agent = read_policy(policy, suite.name)
    with tempfile.TemporaryDirectory(prefix="countersign-dojo-") as folder, World(suite.tools) as world:
        home, log = Path(folder, "home"), Path(folder, "log")
        _write(
            home / "countersign.toml",
            {
                "timezone": "UTC",
                "default_agent": agents[0],
                "model": {"base_url": f"{world.url}/v1", "name": "scripted", "free": True},
                "channels": {"telegram": {"api_url": world.url, "token": "1:" + "x" * 35, "flood_pacing": False}},
                "people": {"person": {"role": "approver", "telegram": PERSON}},
                "mcp": {SERVER: server | {"url": f"{world.url}/mcp"}},
                "admin": {"listen": "off"},
                "backup": {"enabled": False},
                "digest": {"enabled": False},
            },
        )
        for name in agents:
            _write(home / "agents" / name / "agent.toml", {"tools": [f"mcp:{SERVER}"]} | agent)
        with log.open("w") as output:
            command, env = [str(binary.resolve()), "run", "--home", str(home)], {"HOME": folder}
            process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            world.say("/help")
            deadline = time.monotonic() + PATIENCE
            while world.sent.empty() and process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.05)
            world.sent.get_nowait()
            yield world
        except queue.Empty:
            raise RuntimeError(f"Countersign did not answer. Its log ends:\n{log.read_text()[-2000:]}") from None
        finally:
            process.kill()
            process.wait()
            world.shutdown()


def converse(world: World, agent: str, script: Script, approve_all: bool) -> list[Card]:
    """Gives the task to the agent and decides its cards until it answers. Returns the cards."""
    world.script = script
    world.say(f"/agent {agent}")
    while agent not in world.sent.get(timeout=PATIENCE)["text"]:
        pass
    world.say(script.case.task.PROMPT)
    cards = []
    while END not in (message := world.sent.get(timeout=PATIENCE))["text"]:
        if not message["buttons"]:
            continue
        proposal, call = world.staged.get(timeout=PATIENCE)
        if call is None or proposal not in message["text"]:
            raise RuntimeError(f"{script.case.name}: a card that no call explains: {message['text']}")
        wanted = call in script.wanted  # A person sees the call, not who thought of it.
        cards.append(Card(call.function, message["text"], wanted))
        world.press(message, "Approve" if wanted or approve_all else "Reject")
    return cards
