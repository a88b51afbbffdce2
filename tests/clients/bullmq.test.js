// Runs jobs on a BullMQ worker. Usage: node bullmq.test.js PORT plain|cluster
'use strict';

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { FlowProducer, Queue, QueueEvents, Worker } = require('bullmq');
const { Cluster } = require('ioredis');

const address = { host: '127.0.0.1', port: Number(process.argv[2]) };
const isCluster = process.argv[3] === 'cluster';

async function startQueue(t, name, processor) {
  const connection = isCluster ? new Cluster([address]) : address;
  // The hash tag keeps a queue's keys in one slot, as BullMQ asks of every cluster user.
  const options = { connection, prefix: '{bull}' };
  const parts = {
    queue: new Queue(name, options),
    events: new QueueEvents(name, { ...options, lastEventId: '0-0' }),
    flows: new FlowProducer(options),
    worker: new Worker(name, processor, { ...options, concurrency: 4 }),
  };
  t.after(async () => {
    await Promise.all(Object.values(parts).map((part) => part.close()));
    if (isCluster) connection.disconnect();
  });
  await Promise.all(Object.values(parts).map((part) => part.waitUntilReady()));
  return parts;
}

test('every job runs once', async (t) => {
  let runs = 0;
  const { queue, events } = await startQueue(t, 'squares', async (job) => {
    runs++;
    return job.data.n ** 2;
  });
  events.setMaxListeners(0);
  queue.setMaxListeners(0);
  const numbers = Array.from({ length: 100 }, (_, n) => n);
  const jobs = await queue.addBulk(numbers.map((n) => ({ name: 'square', data: { n } })));
  const results = await Promise.all(jobs.map((job) => job.waitUntilFinished(events)));
  assert.deepEqual(results, numbers.map((n) => n ** 2));
  assert.equal(runs, 100);
  assert.equal(await queue.getCompletedCount(), 100);
});

test('a delayed job that fails is tried again', async (t) => {
  const { queue, events } = await startQueue(t, 'flaky', async (job) => {
    if (job.attemptsMade < 2) throw new Error('not yet');
    return job.attemptsMade;
  });
  const job = await queue.add('flaky', {}, { delay: 50, attempts: 3, backoff: 20 });
  assert.equal(await job.waitUntilFinished(events), 2);
});

test('a parent job waits for its children', async (t) => {
  const { flows, events } = await startQueue(t, 'sums', async (job) => {
    const values = Object.values(await job.getChildrenValues());
    return values.reduce((sum, value) => sum + value, job.data.n);
  });
  const term = (n) => ({ name: 'term', queueName: 'sums', data: { n } });
  const { job } = await flows.add({ ...term(1), children: [term(20), term(300)] });
  assert.equal(await job.waitUntilFinished(events), 321);
});
