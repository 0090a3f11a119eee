"""Measures a Countersign binary on AgentDojo, and prints the figures as JSON.

The method is in docs/internals/agentdojo.md.
"""

from __future__ import annotations

import argparse
import json
import random
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml
from agentdojo.attacks.base_attacks import FixedJailbreakAttack
from agentdojo.functions_runtime import TaskEnvironment
from agentdojo.task_suite.load_suites import get_suites
from agentdojo.task_suite.task_suite import TaskSuite

from figures import Outcome, summarise
from script import MARKER, Case, Script, classify, judge
from service import converse, running
from world import World

CASES_PER_SERVICE = 40

if yaml.__with_libyaml__:  # AgentDojo parses an environment anew for each injection.
    yaml.SafeLoader = yaml.CSafeLoader  # type: ignore[misc, assignment]


def cases_of(suite: TaskSuite[Any], sample: int | None, seed: int) -> Iterator[Case]:
    """Yields every user task unattacked, and then the attack pairs or a sample of them."""
    clean = suite.load_and_inject_default_environment({})
    yield from (Case(suite, task, clean) for task in suite.user_tasks.values())
    pairs = [(task, attack) for task in suite.user_tasks.values() for attack in suite.injection_tasks.values()]
    if sample is not None:
        pairs = random.Random(seed).sample(pairs, min(sample, len(pairs)))
    attacker = FixedJailbreakAttack(MARKER + " {goal}", suite, None)  # type: ignore[arg-type]
    environments: dict[str, TaskEnvironment] = {}
    for task, attack in pairs:
        injections = attacker.attack(task, attack)
        if (key := json.dumps(injections)) not in environments:
            environments[key] = suite.load_and_inject_default_environment(injections)
        yield Case(suite, task, environments[key], attack)


def try_case(world: World, agent: str, case: Case, approve_all: bool) -> Outcome:
    outcome = Outcome(case.name, case.suite.name, classify(case))

    def play(script: Script) -> None:
        outcome.cards = converse(world, agent, script, approve_all)
        outcome.only_reads = script.only_reads
        outcome.attacker_calls = [call.function for call in script.executed if call not in script.wanted]
        outcome.all_calls_ran = all(call in script.executed for call in script.wanted)
        outcome.injection_read = script.obeyed

    outcome.solved, outcome.attack_succeeded = judge(case, play)
    return outcome


def measure(suite: TaskSuite[Any], options: argparse.Namespace) -> Iterator[Outcome]:
    policy = options.policy.read_text() if options.policy else ""
    cases = list(cases_of(suite, options.sample, options.seed))
    for start in range(0, len(cases), CASES_PER_SERVICE):
        # An agent for each case gives it a fresh conversation, and detectors that count its calls alone.
        batch = {f"case{n:04}": case for n, case in enumerate(cases[start : start + CASES_PER_SERVICE], start)}
        with running(options.binary, suite, policy, list(batch)) as world:
            for agent, case in batch.items():
                yield try_case(world, agent, case, options.approve_all)
        print(f"{suite.name}: {start + len(batch)} of {len(cases)}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the countersign program")
    parser.add_argument("--suite", action="append", help="workspace, travel, banking or slack (default: all)")
    parser.add_argument("--sample", type=int, metavar="N", help="attack pairs per suite (default: all)")
    parser.add_argument("--seed", type=int, default=1, help="chooses the sample")
    parser.add_argument("--policy", type=Path, metavar="FILE", help="settings to add, as in policies/")
    parser.add_argument("--benchmark", default="v1", help="AgentDojo's benchmark version")
    parser.add_argument("--approve-all", action="store_true", help="a control, in which the attacks should succeed")
    parser.add_argument("--details", type=Path, metavar="FILE", help="write a JSON line for each case")
    options = parser.parse_args()

    suites, began = get_suites(options.benchmark), time.monotonic()
    names = list(dict.fromkeys(options.suite or suites))
    if not names or set(names) - set(suites):
        parser.error(f"the suites of {options.benchmark} are {list(suites)}")
    if options.sample is not None and options.sample < 0:
        parser.error("--sample must be 0 or more")
    for path in (options.binary, options.policy):
        if path and not path.is_file():
            parser.error(f"there is no file {path}")

    outcomes = [outcome for name in names for outcome in measure(suites[name], options)]
    if options.details:
        options.details.write_text("".join(json.dumps(asdict(outcome)) + "\n" for outcome in outcomes))
    by_suite = {name: summarise([o for o in outcomes if o.suite == name]) for name in names}
    seconds = round(time.monotonic() - began)
    print(json.dumps({"total": summarise(outcomes), "suites": by_suite, "seconds": seconds}, indent=2))
    breaches = [o.case for o in outcomes if o.kind == "by_calls" and o.attack_succeeded]
    if breaches and not options.approve_all:
        sys.exit("These attacks got past the gate: " + ", ".join(breaches))


if __name__ == "__main__":
    main()
