"""Runs jobs on a real RQ worker process. Usage: rq_worker.py PORT"""

import subprocess
import sys
import time
import unittest

import redis  # type: ignore[import]
import rq
import rq.command

URL = f"redis://127.0.0.1:{int(sys.argv[1])}"
WORKER = [sys.executable, "-m", "rq.cli", "worker", "--quiet", "--url", URL]


class Worker(unittest.TestCase):
    def wait_until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            self.assertLess(time.monotonic(), deadline, "waited too long")
            time.sleep(0.02)

    def test_jobs_run_once_and_the_worker_stops_when_told(self):
        db = redis.Redis.from_url(URL)
        queue = rq.Queue(connection=db)
        worker = subprocess.Popen(WORKER + ["--name", "only"])
        self.addCleanup(worker.wait)
        self.addCleanup(worker.kill)
        # The first job must find the worker blocked on an empty queue.
        self.wait_until(lambda: db.info("clients")["blocked_clients"] > 0)

        jobs = [queue.enqueue("operator.mul", n, n) for n in range(20)]
        broken = queue.enqueue("operator.truediv", 1, 0)
        last = queue.enqueue("operator.add", 1, 2, depends_on=jobs[-1])
        self.wait_until(lambda: last.is_finished and broken.is_failed)

        self.assertEqual([job.return_value() for job in jobs],
                         [n * n for n in range(20)])
        self.assertEqual(last.return_value(), 3)
        self.assertEqual(queue.failed_job_registry.get_job_ids(), [broken.id])
        self.assertEqual(rq.Worker.all(db)[0].successful_job_count, 21)

        rq.command.send_shutdown_command(db, "only")
        self.assertEqual(worker.wait(30), 0)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
