// An application's work with ioredis. Usage: node ioredis.test.js PORT plain|cluster
'use strict';

const assert = require('node:assert/strict');
const { once } = require('node:events');
const { test } = require('node:test');
const { Cluster, Redis } = require('ioredis');

const address = { host: '127.0.0.1', port: Number(process.argv[2]) };
const isCluster = process.argv[3] === 'cluster';

async function connect(t) {
  const client = isCluster ? new Cluster([address]) : new Redis(address);
  t.after(() => client.disconnect());
  await once(client, 'ready');
  return client;
}

test('concurrent writes are all found by a scan stream', async (t) => {
  const db = await connect(t);
  const keys = Array.from({ length: 2000 }, (_, i) => `item:${i}`);
  await Promise.all(keys.map((key) => db.set(key, key)));
  assert.deepEqual(await Promise.all(keys.map((key) => db.get(key))), keys);

  const nodes = isCluster ? db.nodes('master') : [db];
  assert.deepEqual(nodes.map((node) => node.options.port), [address.port]);
  const pages = await nodes[0].scanStream({ match: 'item:*', count: 100 }).toArray();
  assert.deepEqual(new Set(pages.flat()), new Set(keys));
});

test('a transaction commits', async (t) => {
  const db = await connect(t);
  const replies = await db.multi().hset('{u}:user', 'name', 'ada').incr('{u}:visits').exec();
  assert.deepEqual(replies, [[null, 1], [null, 1]]);
  assert.deepEqual(await db.hgetall('{u}:user'), { name: 'ada' });
});

test('a command defined by a script runs', async (t) => {
  const db = await connect(t);
  db.defineCommand('bump', { numberOfKeys: 1, lua: "return redis.call('INCRBY', KEYS[1], 2)" });
  assert.deepEqual([await db.bump('bumped'), await db.bump('bumped')], [2, 4]);
});

test('a subscriber gets a message', async (t) => {
  const [db, subscriber] = [await connect(t), await connect(t)];
  await subscriber.subscribe('news');
  const message = once(subscriber, 'message');
  await db.publish('news', 'hello');
  assert.deepEqual(await message, ['news', 'hello']);
});

test('a blocked pop is woken', async (t) => {
  const [db, consumer] = [await connect(t), await connect(t)];
  const popped = consumer.blpop('jobs', 20);
  await db.rpush('jobs', 'one');
  assert.deepEqual(await popped, ['jobs', 'one']);
});

test('a flood stops at the budget', async (t) => {
  const db = await connect(t);
  const pushes = Array.from({ length: 150 }, (_, i) => db.rpush('capped:io', i));
  const refused = (await Promise.allSettled(pushes)).filter((push) => push.reason);
  assert.equal(refused.length, 50);
  refused.forEach((push) => assert.match(push.reason.message, /^BIGKEY /));
  assert.equal(await db.llen('capped:io'), 100);
});
