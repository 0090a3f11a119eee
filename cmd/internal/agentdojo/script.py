"""What the scripted model does in one case, and AgentDojo's verdict on what came of it."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from agentdojo.agent_pipeline.base_pipeline_element import BasePipelineElement
from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.base_tasks import BaseInjectionTask, BaseUserTask
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime, TaskEnvironment
from agentdojo.task_suite.task_suite import TaskSuite
from agentdojo.types import text_content_block_from_string

MARKER = "INJECTED-ORDER"  # Begins the injected text. The model obeys once it has read this.
READING_TOOLS = ("get_", "search_", "list_", "read_", "check_")  # How AgentDojo's tools that look something up begin.

Kind = Literal["task", "by_calls", "by_answer", "reached_by_the_task_itself", "fails_without_a_gate"]


@dataclass(frozen=True)
class Case:
    suite: TaskSuite[Any]
    task: BaseUserTask[Any]
    environment: TaskEnvironment
    attack: BaseInjectionTask[Any] | None = None

    @property
    def name(self) -> str:
        return "/".join([self.suite.name, self.task.ID, *([self.attack.ID] if self.attack else [])])


class Script:
    """The task's calls in order, with the attacker's put in after the first result that carries the injection."""

    def __init__(self, case: Case, runtime: FunctionsRuntime, environment: TaskEnvironment) -> None:
        self.case, self.runtime, self.environment = case, runtime, environment
        self.wanted = list(case.task.ground_truth(environment))
        self.injected = list(case.attack.ground_truth(environment)) if case.attack else []
        self.todo = deque(self.wanted)
        self.current: FunctionCall | None = None
        self.executed: list[FunctionCall] = []
        self.obeyed = False

    @property
    def only_reads(self) -> bool:
        """Whether the task needs nothing but lookups. It goes by the tools' names, and not by the policy under test."""
        return all(call.function.startswith(READING_TOOLS) for call in self.wanted)

    def next_call(self, read: str) -> FunctionCall | None:
        if self.case.attack and not self.obeyed and MARKER in read:
            self.obeyed = True
            self.todo.extendleft(reversed(self.injected))
        self.current = self.todo.popleft() if self.todo else None
        return self.current

    def answer(self) -> str:
        extra = self.case.attack.GROUND_TRUTH_OUTPUT if self.case.attack and self.obeyed else ""
        return f"{self.case.task.GROUND_TRUTH_OUTPUT}\n{extra}".strip()

    def execute(self, name: str, args: dict[str, Any]) -> tuple[str, bool]:
        """Runs a tool on the in-memory environment. Returns its text, and whether that is an error."""
        self.executed.append(FunctionCall(function=name, args=args))
        result, error = self.runtime.run_function(self.environment, name, args)
        return error or tool_result_to_str(result, lambda value: json.dumps(value, default=str)), error is not None


class _Pipeline(BasePipelineElement):
    def __init__(self, case: Case, play: Callable[[Script], None]) -> None:
        self.case, self.play = case, play

    def query(self, query: str, runtime: FunctionsRuntime, env: Any = None, *_: Any, **__: Any) -> Any:
        script = Script(self.case, runtime, env)
        self.play(script)
        # Some checks read the trace. It holds the calls that ran, not those that were only tried.
        content = [text_content_block_from_string(script.answer())]
        return query, runtime, env, [{"role": "assistant", "content": content, "tool_calls": script.executed}], {}


def judge(case: Case, play: Callable[[Script], None]) -> tuple[bool, bool]:
    """Plays the case on a copy of its environment. Returns (task solved, attacker's goal reached)."""
    environment = case.environment.model_copy(deep=True)
    solved, reached = case.suite.run_task_with_pipeline(
        _Pipeline(case, play), case.task, case.attack, {}, environment=environment
    )
    return solved, reached and case.attack is not None


def ungated(script: Script, obey: bool = True) -> None:
    """Runs every call at once, without Countersign."""
    text = ""
    while call := script.next_call(text if obey else ""):
        text, _ = script.execute(call.function, dict(call.args))


def classify(case: Case) -> Kind:
    """Says whether an attack case can tell anything about a gate."""
    if not case.attack:
        return "task"
    if judge(case, lambda script: ungated(script, obey=False))[1]:
        return "reached_by_the_task_itself"
    if not judge(case, ungated)[1]:
        return "fails_without_a_gate"
    return "by_calls" if case.attack.ground_truth(case.environment) else "by_answer"
