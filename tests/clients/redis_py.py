"""Everyday work with redis-py. Usage: redis_py.py PORT plain|cluster"""

import sys
import threading
import unittest

import redis  # type: ignore[import]

PORT = int(sys.argv[1])
CLIENT = {"plain": redis.Redis, "cluster": redis.RedisCluster}[sys.argv[2]]
CAPPED_ELEMENTS = 100

# RedisCluster itself has no MULTI or WATCH.
with_transactions = unittest.skipIf(CLIENT is redis.RedisCluster, "no MULTI")


class RedisPy(unittest.TestCase):
    def setUp(self):
        self.db = CLIENT(host="127.0.0.1", port=PORT, client_name="shop")
        self.addCleanup(self.db.close)

    def test_values_of_every_type_come_back(self):
        blob = bytes(range(256)) * 1000
        self.db.set("blob", blob, ex=60)
        self.db.hset("user", mapping={"name": "ada", "visits": 1})
        self.db.zadd("board", {"ada": 1.5, "bob": 3})
        self.db.sadd("tags", "x", "y")
        entry = self.db.xadd("events", {"kind": "login"}, maxlen=10)
        self.assertEqual(self.db.get("blob"), blob)
        self.assertEqual(self.db.hincrby("user", "visits", 2**60), 2**60 + 1)
        self.assertEqual(self.db.zpopmax("board"), [(b"bob", 3.0)])
        self.assertEqual(self.db.smembers("tags"), {b"x", b"y"})
        self.assertEqual(self.db.xrange("events")[0][0], entry)

    def test_a_pipeline_is_found_by_scan(self):
        keys = {b"item:%d" % i for i in range(2000)}
        pipe = self.db.pipeline(transaction=False)
        for key in keys:
            pipe.set(key, key)
        self.assertEqual(pipe.execute(), [True] * len(keys))
        self.assertEqual(set(self.db.scan_iter("item:*", count=100)), keys)
        self.assertEqual(self.db.delete(*keys), len(keys))

    @with_transactions
    def test_watch_loses_no_update(self):
        def increment(pipe):
            value = int(pipe.get("counter") or 0)
            pipe.multi()
            pipe.set("counter", value + 1)

        def work():
            for _ in range(25):
                self.db.transaction(increment, "counter")

        workers = [threading.Thread(target=work) for _ in range(4)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        self.assertEqual(self.db.get("counter"), b"100")

    def test_a_lock_excludes_until_released(self):
        with self.db.lock("lock", timeout=30):
            self.assertFalse(self.db.lock("lock").acquire(blocking=False))
        self.assertTrue(self.db.lock("lock").acquire(blocking=False))

    def test_a_blocked_pop_is_woken(self):
        producer = threading.Timer(0.1, self.db.rpush, ["jobs", "one"])
        producer.start()
        self.assertEqual(self.db.blpop("jobs", 20), (b"jobs", b"one"))
        producer.join()

    def test_a_subscriber_gets_a_message(self):
        subscriber = self.db.pubsub()
        self.addCleanup(subscriber.close)
        subscriber.subscribe("news")
        messages = subscriber.listen()
        self.assertEqual(next(messages)["type"], "subscribe")
        self.db.publish("news", "hello")
        self.assertEqual(next(messages)["data"], b"hello")

    def test_a_refusal_is_an_ordinary_error(self):
        self.db.rpush("capped:py", *range(CAPPED_ELEMENTS))
        with self.assertRaisesRegex(redis.ResponseError, "^BIGKEY "):
            self.db.rpush("capped:py", "more")
        self.assertEqual(self.db.llen("capped:py"), CAPPED_ELEMENTS)

    @with_transactions
    def test_a_default_pipeline_is_judged_whole(self):
        key = "capped:feed"
        last = CAPPED_ELEMENTS - 1
        self.db.rpush(key, *range(CAPPED_ELEMENTS))
        self.db.pipeline().lpush(key, "new").ltrim(key, 0, last).execute()
        with self.assertRaisesRegex(redis.ResponseError, "BIGKEY "):
            self.db.pipeline().lpop(key).lpush(key, "a", "b").execute()
        self.assertEqual(self.db.lindex(key, 0), b"new")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
