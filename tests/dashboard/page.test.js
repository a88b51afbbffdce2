// The dashboard in Chromium, in front of a real keycap and Redis.
'use strict';

const assert = require('node:assert/strict');
const { after, before, describe, test } = require('node:test');
const { launchBrowser } = require('./browser');
const rig = require('./rig');

const RULES = `
rules:
  - {prefix: "coupon:", max_elements: 100}
  - {prefix: "feed:", max_elements: 10, action: trim}
  - {prefix: "<i>rule", max_bytes: 2KiB, action: observe}
  - {prefix: "", max_elements: 1000, action: observe}`;

// A key's bytes, and what the page must show.
const ODD_NAMES = new Map([
  ['<img src=x onerror=alert(1)>', '<img src=x onerror=alert(1)>'],
  ['</td></table></script><script>alert(2)</script>', '</td></table></script><script>alert(2)</script>'],
  ['" onmouseover="alert(3)\' &amp; ${x}', '" onmouseover="alert(3)\' &amp; ${x}'],
  ['<i>rule<b>  two spaces ', '<i>rule<b>  two spaces '],
  ['\x00\xff\r\n\x1b[31m', String.raw`\x00\xff\x0d\x0a\x1b[31m`],
  ['\xe2\x80\xaeright to left', String.raw`\xe2\x80\xaeright to left`],
  [String.raw`\x00 as text`, String.raw`\\x00 as text`],
  ['W'.repeat(3000), 'W'.repeat(256)],
  ['', 'the empty name'],
]);

let browser;

// The test fails if it throws, opens a dialog, breaks its policy or loads anything.
async function withPage(keycap, options, steps) {
  const page = await browser.newPage(options);
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.stack));
  page.on('dialog', (dialog) => faults.push(dialog.message()));
  page.on('console', (line) => /Content.Security/i.test(line.text()) && faults.push(line.text()));
  page.on('request', (request) => {
    const { host, pathname } = new URL(request.url());
    if (host !== keycap.admin || !['/', '/status'].includes(pathname)) faults.push(request.url());
  });
  try {
    await page.goto(`http://${keycap.admin}/`);
    await steps(page);
    assert.deepEqual(faults, []);
  } finally {
    await page.close();
  }
}

function shows(locator, pattern) {
  return rig.eventually(async () => assert.match(await locator.innerText({ timeout: 1000 }), pattern));
}

function cell(page, table, row, column) {
  return page.locator(`#${table} tr`, { has: page.locator('td.name', { hasText: row }) })
    .locator(`[data-label="${column}"]`);
}

function chart(page, title) {
  return page.locator('.chart', { has: page.getByRole('heading', { name: title }) });
}

async function startBoth(t, settings = RULES) {
  const redis = await rig.startRedis(t, '--maxmemory', '64mb');
  return { redis, keycap: await rig.startKeycap(t, redis, settings) };
}

describe('the dashboard', { concurrency: 2 }, () => {
  before(async () => { browser = await launchBrowser(); });
  after(() => browser.close());

  test('follows a key as it fills up and is refused', async (t) => {
    const { keycap, redis } = await startBoth(t);
    await withPage(keycap, {}, async (page) => {
      await shows(page.locator('#health'), /^Live$/);
      await shows(page.locator('#keys'), /No key has been measured/);
      await shows(cell(page, 'shards', redis.address, 'Redis memory'), /\d%.*of 64 MiB/s);

      await rig.send(keycap, rig.pushes('coupon:mallory', 85));
      const fullness = cell(page, 'keys', 'coupon:mallory', 'Budget used');
      await shows(fullness.locator('.warn'), /^85%$/);
      await page.locator('#keys .name code').selectText();

      await rig.send(keycap, [...rig.pushes('coupon:mallory', 22), ...rig.pushes('feed:a', 14)]);
      await shows(fullness.locator('.bad'), /^100%$/);
      await shows(cell(page, 'keys', 'coupon:mallory', 'Size'), /^100 elements$/);
      await shows(cell(page, 'keys', 'coupon:mallory', 'Refused'), /^7$/);
      await shows(cell(page, 'rules', 'coupon:', 'Refused'), /^7$/);
      await shows(cell(page, 'rules', 'feed:', 'Elements cut'), /^4$/);
      assert.equal(await page.evaluate('getSelection().toString()'), 'coupon:mallory');

      await page.getByRole('link', { name: 'Refused' }).click();
      await shows(page.locator('#keys th.order'), /Refused/);
      assert.deepEqual(await page.locator('#keys .name code').allInnerTexts(), ['coupon:mallory']);
    });
  });

  test('draws a burst at its height, and reads it out under the pointer', async (t) => {
    const { keycap } = await startBoth(t);
    await rig.send(keycap, rig.pushes('coupon:a', 100));
    await rig.send(keycap, [['RPUSH', 'coupon:a', 'refused']]);
    await withPage(keycap, {}, async (page) => {
      const refusals = chart(page, 'Refusals');
      const line = refusals.locator('.line.bad');
      await rig.eventually(async () => assert.match(await line.getAttribute('d'), /,500\.0L/));
      assert.deepEqual(await refusals.locator('.scale span').allInnerTexts(), ['2', '1', '0']);
      await rig.eventually(async () => {
        const [, x] = (await line.getAttribute('d')).match(/([\d.]+),500\.0/);
        const box = await refusals.locator('svg').boundingBox();
        await page.mouse.move(box.x + box.width * x / 1000, box.y + box.height / 2);
        assert.match(await refusals.innerText(), /at \d\d:\d\d:\d\d\s+1\s+refused/);
        assert.match(await chart(page, 'Latency').innerText(), /[\d.]+ [µm]s\s+median/);
      });
    });
  });

  test('shows markup and binary names as text, at any width', async (t) => {
    const { keycap } = await startBoth(t);
    await withPage(keycap, {}, async (page) => {
      await rig.send(keycap, [...ODD_NAMES.keys()].map((key) => ['RPUSH', key, 'x'.repeat(70000)]));
      for (const list of ['Biggest', 'Busiest', 'Large messages']) {
        await page.getByRole('link', { name: list }).click();
        await shows(page.locator('[aria-current=true]'), new RegExp(list));
        await rig.eventually(async () => assert.deepEqual(
          new Set(await page.locator('#keys td.name > :first-child').allTextContents()),
          new Set(ODD_NAMES.values())));
      }
      await shows(cell(page, 'keys', 'WWW', 'Key'), /start of a 3,000-byte name/);
      await shows(cell(page, 'rules', '<i>rule', 'Budget'), /^2 KiB$/);
      assert.equal(await page.locator('main :is(img, script, [onmouseover], code :not(span))').count(), 0);

      for (const width of [320, 700, 961, 1241, 1600]) {
        await page.setViewportSize({ width, height: 800 });
        assert.deepEqual(await page.locator('html, section, th, td').evaluateAll((boxes) => boxes
          .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.innerText)),
        [], `too wide for ${width} pixels`);
      }
    });
  });

  test('says when keycap hangs or is gone, and recovers', async (t) => {
    const { keycap } = await startBoth(t);
    await withPage(keycap, {}, async (page) => {
      const [health, notices] = [page.locator('#health'), page.locator('#notices')];
      await shows(health, /^Live$/);
      keycap.child.kill('SIGSTOP');
      await shows(notices, /keycap is unreachable.*figures below are from \d\d:/);
      keycap.child.kill('SIGCONT');
      await shows(health, /^Live$/);

      await keycap.stop();
      await shows(health, /^Unreachable$/);
      assert.match(await page.title(), /Unreachable/);
      assert.equal(await page.locator('.stale #rules tbody tr').count(), 4);
      await keycap.start();
      await shows(health, /^Live$/);
      assert.equal(await page.locator('.stale, .notice').count(), 0);
    });
  });

  test('says which shards are down', async (t) => {
    const nodes = await rig.startCluster(t, 2);
    await withPage(await rig.startKeycap(t, nodes[0], RULES), {}, async (page) => {
      await shows(cell(page, 'shards', nodes[1].address, 'Primary'), /8,192 slots/);
      await nodes[1].stop();
      await shows(page.locator('#notices'), /1 of 2 shards down/);
      await shows(cell(page, 'shards', nodes[1].address, 'Health'), /^down$/);
      await shows(cell(page, 'shards', nodes[0].address, 'Health'), /^up$/);
      await nodes[0].stop();
      await shows(page.locator('#notices'), /Redis does not answer/);
      await shows(page.locator('#health'), /^Not ready$/);
    });
  });

  test('works behind a token, follows reloads, and has a dark form', async (t) => {
    const token = 'admin_token: a-token\n';
    const { keycap } = await startBoth(t, token + RULES);
    await withPage(keycap, { httpCredentials: { username: 'me', password: 'a-token' } }, async (page) => {
      await shows(page.locator('#rules'), /coupon:/);
      keycap.reload(`${token}rules: [{prefix: broken}]`);
      await shows(page.locator('#notices'), /The last reload failed/);
      keycap.reload(`${token}dry_run: true\nrules: [{prefix: "new:", max_elements: 1}]`);
      await shows(page.locator('#notices'), /^Dry run/);
      await shows(page.locator('#rules tbody'), /^new:.*1 element\s*$/s);

      const paperRed = async (colorScheme) => {
        await page.emulateMedia({ colorScheme });
        return (await page.evaluate('getComputedStyle(document.body).backgroundColor')).match(/\d+/)[0];
      };
      assert.ok(await paperRed('light') > 200 && await paperRed('dark') < 50);
    });
  });
});
