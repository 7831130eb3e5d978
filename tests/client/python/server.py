"""Test fixture that runs allotd on loopback."""

import os
import re
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import allot

TIMEOUT_SECONDS = 60


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(
                f"{condition.__qualname__} is still false after {TIMEOUT_SECONDS} s"
            )
        time.sleep(0.01)
    return result


class Server:
    def __init__(self, test_case, *flags):
        self.directory = Path(test_case.enterContext(tempfile.TemporaryDirectory()))
        self.flags = flags
        self.address = "127.0.0.1:0"
        self.process = None
        test_case.addCleanup(self.kill)
        self.start()

    def start(self):
        """Starts allotd, after killing the previous process if it is still running."""
        self.kill()
        log_file = self.directory / "log"
        flags = ["--listen", self.address, "--no-metrics", "--data-dir", self.directory / "data"]
        with log_file.open("w") as output:
            self.process = subprocess.Popen(
                [os.environ["ALLOTD"], *flags, *self.flags], stderr=output
            )
        match = wait_until(lambda: re.search(r"listening on ([\d.:]*\d)", log_file.read_text()))
        self.address = match[1]

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class ServerTestCase(unittest.TestCase):
    def setUp(self):
        self.server = Server(self)
        self.client = self.enterContext(allot.Client(self.server.address, timeout=TIMEOUT_SECONDS))
        self.client.add_agent(
            agent_id="n", resources={"text": "cpus:1;gpus[DEVICES]:2;ports:[8-9]"}
        )
