"""Each case runs in a new process, since one with other threads must not fork."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

IMPORTS = "import logging, os, time\nfrom sitecascade.core.forking import fork_map\n"


def run_script(code):
    return subprocess.run([sys.executable, "-c", IMPORTS + code], capture_output=True, text=True, timeout=60)


def test_results_keep_their_order_and_come_from_other_processes():
    process = run_script(
        "indices, pids = zip(*fork_map(lambda i: (time.sleep(0.01) or i, os.getpid()), 40, 2))\n"
        "print(indices == tuple(range(40)), pids.count(os.getpid()), len(set(pids)))"
    )
    assert process.stdout.split() == ["True", "1", "3"]


def test_duplicate_worker_messages_are_logged_once():
    process = run_script(
        "list(fork_map(lambda i: i and logging.getLogger('sitecascade.x').warning('odd %s', 'view'), 40, 2))"
    )
    assert process.stderr == "odd view\n"


def test_an_error_in_a_worker_is_raised():
    assert "ZeroDivisionError" in run_script("list(fork_map(lambda i: 1 / (i - 30), 40, 2))").stderr


def test_killed_worker_raises_an_error():
    assert "was killed" in run_script("list(fork_map(lambda i: i == 20 and os.kill(os.getpid(), 9), 40, 2))").stderr


def test_no_worker_outlives_a_killed_parent():
    code = "for pid in fork_map(lambda i: time.sleep(0.05) or os.getpid(), 9999, 2): print(pid, flush=True)"
    with subprocess.Popen([sys.executable, "-c", IMPORTS + code], stdout=subprocess.PIPE) as parent:
        pids = {int(parent.stdout.readline()) for _ in range(17)}
        os.kill(parent.pid, 9)
    for _ in range(200):
        if not (running := [pid for pid in pids if is_running(pid)]):
            break
        time.sleep(0.05)
    assert (len(pids), running) == (3, [])


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False
