import hashlib
import os
import re
import signal
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path
from unittest import mock

import allot
from allot import errors, v1
from allot.v1 import allocator_pb2

from server import TIMEOUT_SECONDS, Server, ServerTestCase

ROOT = Path(__file__).parents[3]


class CallTest(ServerTestCase):
    def test_raises_error_class_matching_reason(self):
        with self.assertRaisesRegex(errors.AgentNotFound, "agent 'x' does not exist") as raised:
            self.client.get_agent(agent_id="x")
        self.assertIsInstance(raised.exception, errors.NotFound)
        with self.assertRaises(errors.InvalidArgument) as raised:
            self.client.add_agent(agent_id="x", resources={"text": "cpus"})
        self.assertEqual(raised.exception.metadata["field"], "resources.text")
        self.assertIs(type(allot.Error.of("ABORTED", "", "UNKNOWN_REASON")), errors.Aborted)

    def test_list_iterator_reads_all_pages(self):
        for name in "abcd":
            self.client.add_agent(agent_id=name, resources={"text": "cpus:1"})
        self.assertEqual([agent.id for agent in self.client.agents(page_size=2)], list("nabcd"))

    def test_retries_across_restart_until_timeout(self):
        self.server.kill()
        with self.assertRaisesRegex(errors.Unavailable, self.server.address):
            self.client.call(v1.GetClusterRequest(), v1.GetClusterResponse, timeout=0.2)
        threading.Thread(target=self.server.start).start()
        self.assertEqual(self.client.get_cluster().cluster.agent_count, 1)

    def test_fails_over_from_hung_server(self):
        other_server = Server(self)
        client = allot.Client([self.server.address, other_server.address], timeout=TIMEOUT_SECONDS)
        self.assertEqual(client.get_cluster().cluster.agent_count, 1)
        self.server.process.send_signal(signal.SIGSTOP)
        self.assertEqual(client.get_cluster().cluster.agent_count, 0)

    def test_mirror_drops_objects_removed_while_disconnected(self):
        mirror = self.client.mirror([v1.OBJECT_KIND_AGENT])
        self.assertEqual(list(next(mirror).agents), ["n"])
        self.server.start()
        self.client.remove_agent(agent_id="n")
        self.client.add_agent(agent_id="m", resources={"text": "cpus:1"})
        self.assertEqual(list(next(state for state in mirror if "m" in state.agents).agents), ["m"])


class CoverageTest(unittest.TestCase):
    def test_every_rpc_has_method(self):
        names = allocator_pb2.DESCRIPTOR.services_by_name["AllocatorService"].methods_by_name
        methods = {re.sub("(?<!^)([A-Z])", r"_\1", name).lower() for name in names}
        self.assertEqual(methods - set(dir(allot.Client)), {"backup"})

    def test_every_reason_has_subclass_of_its_status_code(self):
        source = (ROOT / "core/errors.cc").read_text()
        reasons = re.findall(r'\bk(\w+),\s+"([A-Z_]+)"}', source)
        self.assertGreater(len(reasons), 20)
        for code, reason in reasons:
            error = allot.Error.of("UNKNOWN", "", reason)
            self.assertEqual(type(error).__name__.upper(), reason.replace("_", ""))
            self.assertIsInstance(error, getattr(errors, code))


class AccessTest(unittest.TestCase):
    def setUp(self):
        directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.pem, self.key = directory / "both.pem", directory / "both.key"
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=ann"
            " -addext subjectAltName=IP:127.0.0.1 -keyout both.key -out both.pem"
        )
        subprocess.run(
            command.split(),
            cwd=directory,
            check=True,
            capture_output=True,
        )
        digest = hashlib.sha256(b"secret").hexdigest()
        (directory / "access").write_text(
            f"principals: [{{name: bob, token_sha256: '{digest}', viewer: true}},"
            " {name: ann, certificate: ann, viewer: true}]"
        )
        tls = ["--tls-cert", self.pem, "--tls-key", self.key, "--tls-client-ca", self.pem]
        self.address = Server(self, *tls, "--access-file", directory / "access").address

    def get_caller_name(self, *address, **options):
        with allot.Client(*address, **options) as client:
            return client.get_cluster().caller.name

    def test_authenticates_by_token_or_certificate(self):
        self.assertEqual(
            self.get_caller_name(self.address, tls=allot.Tls(self.pem), token="secret"), "bob"
        )
        self.assertEqual(
            self.get_caller_name(self.address, tls=allot.Tls(self.pem, self.pem, self.key)), "ann"
        )
        with self.assertRaises(errors.Unauthenticated):
            self.get_caller_name(self.address, tls=allot.Tls(self.pem), token="wrong")
        with self.assertRaisesRegex(errors.Unavailable, "not in peer certificate"):
            self.get_caller_name(self.address, tls=allot.Tls(self.pem, server_name="other"))

    def test_reads_environment_only_without_address(self):
        variables = {
            "ALLOT_SERVER": self.address,
            "ALLOT_TLS_CA": str(self.pem),
            "ALLOT_TOKEN": "secret",
        }
        with mock.patch.dict(os.environ, variables):
            self.assertEqual(self.get_caller_name(), "bob")
            with self.assertRaises(errors.Unauthenticated):
                self.get_caller_name(self.address, tls=allot.Tls(self.pem))

    def test_rejects_unencrypted_token_for_remote_address(self):
        with self.assertRaisesRegex(ValueError, "unencrypted"):
            allot.Client("allot.invalid:7456", token="secret")
