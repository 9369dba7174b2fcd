"""Simulated processes: each is an event loop, and all take turns on one clock that only we move."""

import asyncio
import contextlib
import heapq
import math
import time
from unittest import mock

# So far ahead that any file is old enough to be pruned, on whatever day this runs.
EPOCH = 4_000_000_000
# Time always moves by this much, so that a deadline that is a rounding error away gets passed.
_TICK_S = 0.001
_THREAD_S = 0.01
_MAX_TURNS_IN_AN_INSTANT = 100_000


class Killed(SystemExit):
    """Ends a process between two statements. Asyncio lets only such an exception out of a loop."""


class _NoSockets:
    def select(self, timeout):
        return []


class Process(asyncio.BaseEventLoop):
    def __init__(self, clock, on_death=lambda: None):
        super().__init__()
        self._selector = _NoSockets()
        self._clock = clock
        self._on_death = on_death
        self._asleep_until = self._slept_s = 0.0
        self.is_dead = False
        # How many more things it gets to do to the world before it is killed.
        self.effects_left = math.inf
        self.set_exception_handler(lambda _, context: self._note(context.get("exception")))
        clock.processes.append(self)

    def time(self):
        return self._clock.now - self._slept_s

    def create_task(self, coro, **options):
        task = super().create_task(coro, **options)
        task.add_done_callback(lambda _: self.call_soon(self._note_if_unheard, task))
        return task

    def run_in_executor(self, executor, function, *arguments):
        def work():
            if not result.done():
                try:
                    result.set_result(function(*arguments))
                except Exception as error:
                    result.set_exception(error)

        result = self.create_future()
        self.call_later(_THREAD_S, work)
        return result

    @property
    def is_asleep(self):
        return self._clock.now < self._asleep_until

    def sleep(self, seconds):
        """As in a suspend, its monotonic clock stands still and the wall clock goes on."""
        self._asleep_until = self._clock.now + seconds
        self._slept_s += seconds

    def note_effect(self):
        self.effects_left -= 1
        if self.is_dead or self.effects_left < 0:
            self.is_dead = True
            raise Killed

    def kill(self):
        """Unwind its tasks. Whatever they try to do to the world on their way out is refused."""
        self.is_dead = True
        self._clock.processes.remove(self)
        self._on_death()
        running = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        while tasks := asyncio.all_tasks(self):
            self._scheduled.clear()
            for task in tasks:
                task.cancel()
            with contextlib.suppress(Killed):
                self._run_once()
        asyncio._set_running_loop(running)
        self.close()

    @property
    def due_at(self):
        while self._scheduled and self._scheduled[0].cancelled():
            self._timer_cancelled_count -= 1
            heapq.heappop(self._scheduled)._scheduled = False
        if self._ready:
            return self._asleep_until
        due_at = self._scheduled[0].when() + self._slept_s if self._scheduled else math.inf
        return max(due_at, self._asleep_until)

    def take_turn(self):
        asyncio._set_running_loop(self)
        try:
            with contextlib.suppress(Killed):
                self._run_once()
        finally:
            asyncio._set_running_loop(None)
        if self.is_dead and not self.is_closed():
            self.kill()

    def _note_if_unheard(self, task):
        """Asyncio would say so only when the garbage is next collected."""
        if task._log_traceback:
            self._note(task.exception())

    def _note(self, error):
        if error and not self.is_dead:
            self._clock.errors.append(error)

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass


class Clock:
    def __init__(self):
        self.now, self.epoch = 0.0, EPOCH
        self.processes = []
        self.errors = []

    def run(self, seconds):
        """Let the processes run for that long, and raise any exception that one did not handle."""

        # Threads that other tests have left behind keep the real time.
        def wall_clock(real=time.time):
            return self.epoch + self.now if _running_process() else real()

        def monotonic_clock(real=time.monotonic):
            return process.time() if (process := _running_process()) else real()

        until, turns = self.now + seconds, 0
        with mock.patch.multiple(time, time=wall_clock, monotonic=monotonic_clock):
            while not self.errors:
                process = min(self.processes, key=lambda process: process.due_at)
                if (due_at := process.due_at) > until:
                    self.now = max(self.now, until)
                    return
                if due_at + _TICK_S / 2 > self.now:
                    self.now, turns = max(self.now, due_at) + _TICK_S, 0
                turns += 1
                assert turns < _MAX_TURNS_IN_AN_INSTANT, "a process is spinning"
                process.take_turn()
        raise self.errors[0]

    def close(self):
        while self.processes:
            self.processes[-1].kill()


def _running_process():
    loop = asyncio._get_running_loop()
    return loop if isinstance(loop, Process) else None
