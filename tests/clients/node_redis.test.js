// An application's work with node-redis. Usage: node node_redis.test.js PORT plain|cluster
'use strict';

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const { createClient, createCluster, WatchError } = require('redis');

const url = `redis://127.0.0.1:${Number(process.argv[2])}`;
const isCluster = process.argv[3] === 'cluster';

async function connect(t, options) {
  const client = isCluster
    ? createCluster({ rootNodes: [{ url }], ...options })
    : createClient({ url, ...options });
  await client.connect();
  t.after(() => client.destroy());
  return client;
}

for (const RESP of [2, 3]) {
  test(`RESP${RESP}: values come back in their types`, async (t) => {
    const db = await connect(t, { RESP });
    await db.hSet(`user:${RESP}`, { name: 'ada', city: 'london' });
    assert.deepEqual({ ...(await db.hGetAll(`user:${RESP}`)) }, { name: 'ada', city: 'london' });
    assert.equal(await db.zIncrBy(`board:${RESP}`, 1.5, 'ada'), 1.5);
    assert.equal(await db.get('absent'), null);
  });

  test(`RESP${RESP}: a subscriber gets a message`, async (t) => {
    const [db, subscriber] = [await connect(t, { RESP }), await connect(t, { RESP })];
    let deliver;
    const message = new Promise((resolve) => (deliver = resolve));
    await subscriber.subscribe('news', deliver);
    await db.publish('news', 'hello');
    assert.equal(await message, 'hello');
  });

  test(`RESP${RESP}: a full set takes only members that it has`, async (t) => {
    const db = await connect(t, { RESP });
    const key = `capped:node:${RESP}`;
    assert.equal(await db.sAdd(key, Array.from({ length: 100 }, (_, i) => `m${i}`)), 100);
    await assert.rejects(db.sAdd(key, 'more'), { message: /^BIGKEY / });
    assert.equal(await db.sAdd(key, 'm0'), 0);
  });
}

// A cluster client has no WATCH of its own.
test('a watched key that changes aborts the transaction', { skip: isCluster }, async (t) => {
  const [db, rival] = [await connect(t), await connect(t)];
  await db.watch('stock');
  await rival.set('stock', '1');
  await assert.rejects(db.multi().set('stock', '2').exec(), WatchError);
  assert.deepEqual(await db.multi().incr('stock').get('stock').exec(), [2, '2']);
});

test('the client-side cache is used, and invalidated', async (t) => {
  const db = await connect(t, { RESP: 3, clientSideCache: { maxEntries: 10 } });
  const writer = await connect(t);
  await writer.set('price', 'old');
  assert.deepEqual([await db.get('price'), await db.get('price')], ['old', 'old']);
  assert.equal(db.clientSideCache.stats().hitCount, 1);

  await writer.set('price', 'new');
  for (let tries = 0; tries < 1000 && (await db.get('price')) === 'old'; tries++) {
    await sleep(10);
  }
  assert.equal(await db.get('price'), 'new');
});
