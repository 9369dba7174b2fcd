"""Faults between the client and the API: errors, lost replies and late ones."""

import re
import threading
from dataclasses import dataclass


class Gate:
    """Keeps back the reply to a request whose work has been done."""

    def __init__(self):
        self._reached = threading.Event()
        self._released = threading.Event()

    def wait_until_reached(self, timeout_s=60):
        assert self._reached.wait(timeout_s), f"no such request came in {timeout_s} s"

    def release(self):
        self._released.set()

    def pass_through(self):
        self._reached.set()
        self._released.wait()


@dataclass
class _Rule:
    method: str
    path_regex: str
    times: int | None
    effect: object


class Rules:
    """Effects that befall the next matching requests. The oldest rule goes first."""

    def __init__(self):
        self._rules = []
        self._lock = threading.Lock()

    def add(self, method, path_regex, times, effect):
        with self._lock:
            self._rules.append(_Rule(method.upper(), path_regex, times, effect))

    def take(self, request):
        with self._lock:
            for rule in self._rules:
                method_matches = rule.method in {"*", request.method}
                if rule.times != 0 and method_matches and re.search(rule.path_regex, request.path):
                    rule.times = rule.times and rule.times - 1
                    return rule.effect
        return None

    def clear(self):
        """Return the effects of the rules that were there."""
        with self._lock:
            rules, self._rules = self._rules, []
        return [rule.effect for rule in rules]
