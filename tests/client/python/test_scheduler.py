import concurrent.futures
import signal
import threading

import allot
from allot import errors, v1

from server import TIMEOUT_SECONDS, ServerTestCase, wait_until


class SchedulerThread:
    """Runs framework "f" with a single-run demand on a background thread, and records callbacks."""

    def __init__(self, test_case, **spec):
        pool = test_case.enterContext(concurrent.futures.ThreadPoolExecutor())
        self.scheduler = test_case.enterContext(
            allot.Scheduler(test_case.client, "f", "ci", **spec)
        )
        self.scheduler.set_demand("d", unit={"text": "cpus:1"}, once={})
        self.callbacks = []
        self.future = pool.submit(
            self.scheduler.run,
            granted=lambda allocation: self.callbacks.append(("granted", allocation)),
            reclaimed=lambda allocation: self.callbacks.append(("reclaimed", allocation)),
            withdrawn=lambda allocation: self.callbacks.append(("withdrawn", allocation)),
            lost=lambda allocation, loss: self.callbacks.append((loss.name, allocation)),
        )

    def wait_for_callbacks(self, *expected):
        """Waits until the callback names equal `expected`. Returns the last one's allocation."""
        wait_until(lambda: tuple(name for name, _ in self.callbacks) == expected)
        return self.callbacks[-1][1]


class SchedulerTest(ServerTestCase):
    def test_deduplicates_callbacks_across_snapshots(self):
        thread = SchedulerThread(self)
        allocation = thread.wait_for_callbacks("granted")
        self.client.reclaim_allocation(framework_id="f", allocation_id=allocation.id)
        notice = thread.wait_for_callbacks("granted", "reclaimed").notice
        self.assertEqual(notice.reason, v1.Notice.REASON_OPERATOR)
        self.server.start()
        self.client.reclaim_allocation(framework_id="f", allocation_id=allocation.id, cancel=True)
        thread.wait_for_callbacks("granted", "reclaimed", "withdrawn")
        self.server.start()
        self.client.remove_agent(agent_id="n")
        thread.wait_for_callbacks("granted", "reclaimed", "withdrawn", "ENDED")

    def test_delivers_outcome_after_outage(self):
        thread = SchedulerThread(self)
        allocation = thread.wait_for_callbacks("granted")
        self.server.kill()
        thread.scheduler.finish(allocation, 3, "a\n" + "x" * 253 + "é")
        thread.scheduler.release(allocation)
        self.server.start()
        wait_until(lambda: not list(self.client.allocations()))
        (run,) = self.client.runs(framework_id="f", demand_id="d")
        self.assertEqual(run.outcome, v1.Outcome(exit_code=3, message="a " + "x" * 253))

    def test_second_instance_takes_over_and_fences_first(self):
        first = SchedulerThread(self)
        uid = first.wait_for_callbacks("granted").uid
        self.assertEqual(SchedulerThread(self, max_offers=1).wait_for_callbacks("granted").uid, uid)
        self.assertIsInstance(first.future.exception(TIMEOUT_SECONDS), errors.StaleEpoch)
        first.wait_for_callbacks("granted", "SHUT_OUT")

    def test_reports_loss_when_disconnected_and_releases_on_reconnect(self):
        thread = SchedulerThread(self, release_after=3, only_calls_count=True)
        thread.wait_for_callbacks("granted")
        self.server.process.send_signal(signal.SIGSTOP)
        thread.wait_for_callbacks("granted", "CUT_OFF")
        self.server.start()
        self.assertEqual(
            thread.wait_for_callbacks("granted", "CUT_OFF", "granted").run.try_number, 2
        )


class AcquireTest(ServerTestCase):
    def test_allocates_for_block_and_removes_framework(self):
        with self.assertRaises(KeyError), self.client.acquire("gpus:2;ports:2", role="ml") as held:
            self.assertEqual((held.items("gpus"), held.items("ports")), (["0", "1"], ["8", "9"]))
            self.assertEqual([allocation.role for allocation in self.client.allocations()], ["ml"])
            raise KeyError
        self.assertEqual(list(self.client.frameworks()), [])

    def test_normal_exit_reports_no_loss(self):
        with self.assertNoLogs("allot"):
            with self.client.acquire("gpus:1") as held:
                pass
            wait_until(
                lambda: all(thread.name != "allot-acquire" for thread in threading.enumerate())
            )
        self.assertIsNone(held.loss)

    def test_aborts_when_demand_is_cancelled_or_removed(self):
        def end_demands(call):
            wait_until(lambda: any(framework.listening for framework in self.client.frameworks()))
            for demand in self.client.demands():
                call(framework_id=demand.framework_id, demand_id=demand.id)

        for call in (self.client.cancel_demand, self.client.remove_demand):
            threading.Thread(target=end_demands, args=[call]).start()
            with (
                self.assertRaises(errors.Aborted),
                self.client.acquire("gpus:3", wait=TIMEOUT_SECONDS),
            ):
                pass

    def test_timeout_error_includes_pending_reason(self):
        with (
            self.assertRaisesRegex(TimeoutError, "`gpus`"),
            self.client.acquire("gpus:3", wait=0.2),
        ):
            pass
        with self.assertRaises(errors.InvalidArgument), self.client.acquire("gpus"):
            pass
        self.assertEqual(list(self.client.frameworks()), [])

    def test_reports_notice_and_loss_to_block(self):
        with self.client.acquire("cpus:1") as held, self.assertLogs("allot"):
            self.assertFalse(held.should_stop.is_set())
            self.client.drain_agent(agent_id="n")
            self.assertTrue(held.should_stop.wait(TIMEOUT_SECONDS))
            self.assertIsNone(held.loss)
            self.client.remove_agent(agent_id="n")
            wait_until(lambda: held.loss is allot.Loss.ENDED)
