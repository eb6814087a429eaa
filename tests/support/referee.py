"""Asks a real TensorRT what it makes of many models. Needs only Python 3.6, NumPy and TensorRT.

    PYTHONPATH=tests python -m support.referee JOBS RECORDS [--workers N] [--seconds S] [--timings FILE]

JOBS is a folder from `benchmarks/check_agreement.py pack`. RECORDS gets a file for each target, which says whether
each model `parses`, `builds` and `computes` rightly, and has `shaped: false` if it parses to the wrong shapes. What
time did not allow is left out. Records are written as they grow, and one that is already there is carried on.
"""

import argparse
import collections
import json
import multiprocessing
import os
import resource
import sys
import threading
import time

from support import jobs as job_file
from support.judging import Judge, Twin

_START_SECONDS = 90
_PARSE_SECONDS = 15
_BUILD_SECONDS = 40
_SAVE_SECONDS = 3


def _serve(pipe, make_judge, court, timings, parse_seconds):
    quiet = os.open(os.devnull, os.O_WRONLY)
    os.dup2(quiet, 1)
    os.dup2(quiet, 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        judge = make_judge(court.get("parser"), timings)
        twin = Twin(judge, parse_seconds)
        known_good = court.get("known_good", [])
        if court.get("no_fork") or not all(twin.parse(job) == {"parses": True} for job in known_good):
            twin = None  # CUDA does not follow a fork, so a TensorRT that parses with it has to do so here
            for facts in (judge.parse(job)[1] for job in known_good):
                if facts != {"parses": True}:
                    raise RuntimeError(f"a model that every parser takes failed: {facts}")
    except Exception as error:
        return pipe.send({"unfit": repr(error)})
    pipe.send({"tensorrt": judge.trt.__version__, "forks": twin is not None})
    while True:
        job, step = pipe.recv()
        try:
            if step == "parse":
                facts = twin and twin.parse(job)
                if not facts or "cuda" in facts.get("error", "").lower():
                    facts = judge.parse(job)[1]
            else:
                facts = judge.build(job, hasty=step == "hasty")
        except Exception as error:
            if "CUDA failed" in str(error):
                return None
            facts = {"raised": repr(error)[:300]}
        pipe.send(facts)


class _Unfit(Exception):
    """This TensorRT cannot judge at all."""


class _Worker:
    """One child process, which is started anew when TensorRT takes it down."""

    def __init__(self, session):
        self.session, self.child, self.pipe = session, None, None

    def ask(self, job, step, seconds):
        """The facts; "crashed"; or "late"."""
        if self.child is None and not self._start():
            return "late"
        try:
            self.pipe.send((job, step))
            return self._receive(seconds)
        except (EOFError, OSError) as error:
            self.stop()
            return "late" if isinstance(error, TimeoutError) else "crashed"

    def _receive(self, seconds):
        if not self.pipe.poll(max(0, min(seconds, self.session.deadline - time.time()))):
            raise TimeoutError
        return self.pipe.recv()

    def _start(self):
        session, spawner = self.session, multiprocessing.get_context("spawn")
        self.pipe, far_end = spawner.Pipe()
        arguments = (far_end, session.make_judge, session.court, session.timings, session.parse_seconds)
        self.child = spawner.Process(target=_serve, args=arguments, daemon=True)
        self.child.start()
        far_end.close()
        try:
            greeting = self._receive(_START_SECONDS)
        except (EOFError, OSError):
            greeting = {"unfit": "TensorRT crashed or hung as it started"} if session.has_time else None
        if not greeting or "unfit" in greeting:
            self.stop()
            if greeting:
                raise _Unfit(greeting["unfit"])
            return False
        with session.lock:
            session.record.update(greeting)
        return True

    def stop(self):
        if self.child is not None:
            self.child.terminate()
            self.pipe.close()
            self.child = None


class Session:
    """One target's jobs: parses them all, and then builds them by rank."""

    parse_seconds, build_seconds = _PARSE_SECONDS, _BUILD_SECONDS

    def __init__(self, court, seconds, timings=None, outcomes=None, make_judge=Judge, hasty=True):
        self.jobs, self.court = court["jobs"], {name: value for name, value in court.items() if name != "jobs"}
        self.deadline, self.timings, self.make_judge = time.time() + seconds, timings, make_judge
        self.record, self.lock = {"tensorrt": None, "outcomes": outcomes or {}}, threading.Lock()
        self.unfit, self.hasty = None, hasty
        self.tally, self.seconds = collections.Counter(), collections.Counter()
        ranked = sorted((job["build"], key) for key, job in self.jobs.items() if "build" in job)
        self._waiting = collections.deque(
            [(key, self._parse) for key in self.jobs] + [(key, self._build) for _, key in ranked]
        )

    @property
    def has_time(self):
        return time.time() < self.deadline

    def start(self, workers):
        threads = [threading.Thread(target=self._work) for _ in range(workers)]
        for thread in threads:
            thread.start()
        return threads

    def _work(self):
        worker = _Worker(self)
        try:
            while self.has_time:
                try:
                    key, step = self._waiting.popleft()
                except IndexError:
                    break
                facts = step(worker, self.jobs[key], self.record["outcomes"].get(key, {}))
                if facts:
                    with self.lock:
                        self.record["outcomes"].setdefault(key, {}).update(facts)
        except _Unfit as error:
            self.unfit = str(error)
        finally:
            worker.stop()

    def _ask(self, worker, job, step, seconds):
        began = time.time()
        answer = worker.ask(job, step, seconds)
        with self.lock:
            self.tally[step] += 1
            self.seconds[step] += time.time() - began
        return answer

    def _parse(self, worker, job, known):
        if "parses" in known:
            return None
        answer = self._ask(worker, job, "parse", 2 * self.parse_seconds + 5)
        if answer == "late":
            return {"parses": False, "error": "hangs"} if self.has_time else None
        return {"parses": False, "error": "crashes"} if answer == "crashed" else answer

    def _build(self, worker, job, known):
        if "builds" in known or not known.get("parses", True) or not known.get("shaped", True):
            return None
        seconds = job.get("seconds", self.build_seconds)
        hasty = self.hasty and not job.get("timed") and self.tally["hasty in vain"] <= 3 + self.tally["hasty built"]
        if hasty:
            answer = self._ask(worker, job, "hasty", seconds)
            if isinstance(answer, dict) and answer.get("builds"):
                self.tally["hasty built"] += 1
                return answer
            if answer == "late":
                self.tally["hasty in vain"] += self.has_time
                return None
        # Only an ordinary build may find a model unbuildable.
        answer = self._ask(worker, job, "timed", seconds)
        if answer == "crashed":
            return {"builds": False, "error": "crashes in building or running"}
        if answer == "late":
            return None
        self.tally["hasty in vain"] += hasty and answer.get("builds", False)
        return answer

    def save(self, path):
        with self.lock:
            text = json.dumps(self.record, separators=(",", ":"), sort_keys=True)
        with open(path + ".part", "w") as file:
            file.write(text)
        os.replace(path + ".part", path)

    def summary(self):
        facts = collections.Counter(
            "{}={}".format(*fact)
            for facts in self.record["outcomes"].values()
            for fact in facts.items()
            if fact[0] != "error"
        )
        costs = [
            f"{self.tally[step]} {step} at {spent / self.tally[step]:.2f} s" for step, spent in self.seconds.items()
        ]
        return "TensorRT {}, {} jobs, forks: {}\n  {}\n  {}; {} hasty in vain".format(
            self.record["tensorrt"],
            len(self.jobs),
            self.record.get("forks"),
            facts.most_common(10),
            ", ".join(costs),
            self.tally["hasty in vain"],
        )


def judge(jobs, workers=1, seconds=600):
    """The record of these jobs, in the installed TensorRT with its own parser."""
    session = Session({"jobs": jobs}, seconds, hasty=False)
    for thread in session.start(workers):
        thread.join()
    if session.unfit:
        raise RuntimeError(session.unfit)
    return session.record


def _outcomes(path):
    if not os.path.exists(path):
        return {}
    with open(path) as file:
        return json.load(file)["outcomes"]


def main():
    began = time.time()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs")
    parser.add_argument("records")
    parser.add_argument("--workers", type=int, default=1, help="processes for each target")
    parser.add_argument("--seconds", type=float, default=3600, help="for all of the run")
    parser.add_argument("--timings", help="a timing cache for ordinary builds to start from")
    parser.add_argument("--target", action="append", help="judge this one, not all that were packed")
    parser.add_argument("--timed", action="store_true", help="make no hasty builds, which take the first tactic")
    parser.add_argument("--no-fork", action="store_true", help="parse in the worker itself, to confirm a crash")
    args = parser.parse_args()
    if args.timings and not os.path.isfile(args.timings):
        parser.error(f"{args.timings} is no file")
    courts = job_file.read(args.jobs)
    if set(args.target or ()) - set(courts):
        parser.error("the jobs are for {}".format(", ".join(courts)))
    os.makedirs(args.records, exist_ok=True)
    sessions, threads = {}, []
    for target in args.target or courts:
        path, left = os.path.join(args.records, target + ".json"), args.seconds - (time.time() - began)
        court = dict(courts[target], no_fork=args.no_fork)
        sessions[path] = Session(court, left, args.timings, _outcomes(path), hasty=not args.timed)
        threads += sessions[path].start(args.workers)
    for thread in threads:
        while True:
            thread.join(_SAVE_SECONDS)
            done = not thread.is_alive()
            for path, session in sessions.items():
                session.save(path)
            if done:
                break
    for path, session in sessions.items():
        print(f"{path}: {session.summary()}")
        if session.unfit:
            print(f"  A worker could not start: {session.unfit}")
    return int(any(session.unfit for session in sessions.values()))


if __name__ == "__main__":
    sys.exit(main())
