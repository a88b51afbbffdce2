// Takes docs/dashboard.png: a minute of a made-up shop's traffic, through keycap to a real cluster.
// Run it with: tests/dashboard/run.sh screenshot.js
'use strict';

const assert = require('node:assert/strict');
const net = require('node:net');
const path = require('node:path');
const { test } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const { launchBrowser } = require('./browser');
const rig = require('./rig');

const SECONDS = 66;
const TICK_MS = 20;
const CLIENTS = 24;

const RULES = `
rules:
  - {prefix: "coupon:", max_elements: 5000, max_element_bytes: 10KiB}
  - {prefix: "feed:", max_elements: 1000, action: trim, keep: highest}
  - {prefix: "page:", max_bytes: 256KiB}
  - {prefix: "", max_elements: 5000, max_bytes: 1MiB, action: observe}`;

let serial = 0;
const shopper = () => Math.floor(Math.random() * 20000);

// Each is [commands a second at that second, a command].
const HABITS = [
  [(at) => 5200 + 1500 * Math.sin(at / 7), () => ['GET', `session:${shopper()}`]],
  [(at) => 900 + 250 * Math.sin(at / 7), () => ['SET', `session:${shopper()}`, 's'.repeat(400)]],
  [() => 60, () => ['RPUSH', `coupon:${shopper()}`, `batch-${serial++}`]],
  [(at) => (at > 34 ? 420 + 90 * Math.sin(at / 2) : 0), () => ['RPUSH', 'coupon:mallory', serial++]],
  [() => 66, () => ['SADD', 'visitors:today', `v${serial++}`]],
  [() => 92, () => ['RPUSH', 'queue:emails', `job-${serial++}`]],
  [() => 41, () => ['ZADD', 'leaderboard:weekly', shopper(), `player-${serial++}`]],
  [() => 24, () => ['HSET', 'stock:warehouse-7', `sku-${serial++}`, 12]],
  [() => 45, () => ['ZADD', 'feed:frontpage', serial, `story-${serial++}`]],
  [() => 11, () => ['ZADD', 'feed:deals', serial, `deal-${serial++}`]],
  [() => 1, () => ['SET', 'page:/catalog', 'p'.repeat(171000)]],
  [() => 1, () => ['SET', 'page:/home', 'p'.repeat(98000)]],
  [() => 3, () => ['APPEND', 'export:orders.csv', 'r'.repeat(2000)]],
];

async function shop(keycap, clients) {
  const began = Date.now();
  for (let last = 0, at = 0; keycap.isBusy; last = at, at = (Date.now() - began) / 1000) {
    const commands = HABITS.flatMap(([perSecond, command]) =>
      Array.from({ length: Math.floor(perSecond(at) * (at - last) + Math.random()) }, command));
    clients.forEach((client, index) =>
      client.write(rig.encode(commands.filter((_, i) => i % CLIENTS === index))));
    await sleep(TICK_MS);
  }
}

test('the screenshot', async (t) => {
  const [seed] = await rig.startCluster(t, 3, '--maxmemory', '16mb');
  const keycap = Object.assign(await rig.startKeycap(t, seed, RULES), { isBusy: true });
  const browser = await launchBrowser();
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  const clients = Array.from({ length: CLIENTS },
    () => net.connect({ port: keycap.port, host: '127.0.0.1', noDelay: true }).resume());

  const shopping = shop(keycap, clients);
  await sleep(SECONDS * 1000);
  await page.goto(`http://${keycap.admin}/`);
  assert.match(await page.locator('#keys:has(tbody)').innerText(), /coupon:mallory/);
  await page.screenshot({ path: path.join(__dirname, '../../docs/dashboard.png'), fullPage: true });
  keycap.isBusy = false;
  await shopping;
  for (const client of clients) client.destroy();
});
