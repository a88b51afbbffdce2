// The real /metrics, the alert rules and Grafana's queries, as Prometheus itself takes them.
'use strict';

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const rig = require('./rig');

const ALERTS = path.join(__dirname, '../../conf/monitoring/alerts.yml');
const ALERT_TESTS = path.join(__dirname, 'alerts.test.yml');
const grafana = require('../../conf/monitoring/grafana.json');

const SETTINGS = String.raw`
admin_token: a-token
rules:
  - {prefix: "coupon:", max_elements: 10}
  - {prefix: "feed:", max_elements: 10, action: trim}
  - {prefix: "quote\" back\\slash\n{}", max_elements: 10}
  - {prefix: !!binary /wD+, max_elements: 10}
  - {prefix: "", max_elements: 10, action: observe}`;

function promtool(args, input) {
  return execFileSync('promtool', args, { input, encoding: 'utf8', stdio: 'pipe' });
}

async function startBusyKeycap(t) {
  const keycap = await rig.startKeycap(t, await rig.startRedis(t, '--maxmemory', '64mb'), SETTINGS);
  const keys = ['coupon:', 'feed:', 'quote" back\\slash\n{}', '\xff\x00\xfe', ''];
  await rig.send(keycap, keys.flatMap((prefix) => rig.pushes(`${prefix}private-name`, 15)));
  return keycap;
}

// Gives a function that runs a query.
async function startPrometheus(t, keycap) {
  const folder = rig.scratchFolder(t);
  const address = `127.0.0.1:${await rig.freePort()}`;
  fs.writeFileSync(`${folder}/prometheus.yml`, `
global: {scrape_interval: 500ms}
scrape_configs:
  - job_name: keycap
    authorization: {credentials: a-token}
    static_configs: [{targets: ["${keycap.admin}"]}]`);
  await rig.startServer(t, 'Server is ready', 'prometheus', `--config.file=${folder}/prometheus.yml`,
    `--storage.tsdb.path=${folder}/data`, `--web.listen-address=${address}`);
  return async (query) => {
    const reply = await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`);
    const { data, error } = await reply.json();
    assert.equal(error, undefined, query);
    return data.result;
  };
}

// Each metric in a query, once for each value that the query gives one of its labels.
function selectorsIn(text) {
  return [...text.matchAll(/(keycap_\w+)(?:\{(.*?)\})?/g)].flatMap(([, metric, labels = '']) => [
    metric,
    ...[...labels.matchAll(/(\w+)[=!]~?"([\w|]+)"/g)].flatMap(([, label, values]) =>
      values.split('|').map((value) => `${metric}{${label}="${value}"}`)),
  ]);
}

test('the alert rules are valid, and each fires when it should', () => {
  promtool(['check', 'rules', '--lint-fatal', ALERTS]);
  promtool(['test', 'rules', ALERT_TESTS]);
  const named = (file) => new Set(fs.readFileSync(file, 'utf8').match(/\bKeycap\w+/g));
  assert.deepEqual(named(ALERT_TESTS), named(ALERTS));
});

test('promtool accepts /metrics, which names odd rules and no key', async (t) => {
  const keycap = await startBusyKeycap(t);
  const reply = await fetch(`http://${keycap.admin}/metrics`,
    { headers: { Authorization: 'Bearer a-token' } });
  const text = await reply.text();
  promtool(['check', 'metrics'], text);
  assert.match(text, /rule="\\\\xff\\\\x00\\\\xfe",verdict="write_refused"\} 5\n/);
  assert.doesNotMatch(text, /private-name/);
});

test('Prometheus has all that the alerts and Grafana ask for', async (t) => {
  const keycap = await startBusyKeycap(t);
  const query = await startPrometheus(t, keycap);
  await rig.eventually(async () =>
    assert.equal((await query('rate(keycap_backend_memory_used_bytes[1m])')).length, 1));

  const targets = grafana.panels.flatMap((panel) => panel.targets);
  const selectors = new Set(selectorsIn([fs.readFileSync(ALERTS, 'utf8'),
    ...targets.map((target) => target.expr),
    ...grafana.templating.list.map((variable) => variable.query)].join('\n')));
  assert.ok(selectors.has('keycap_verdicts_total{verdict="key_near"}'));
  for (const selector of selectors)
    assert.notDeepEqual(await query(selector), [], `keycap has no ${selector}`);

  for (const { expr, legendFormat = '' } of targets) {
    const series = await query(expr.replaceAll('$instance', '.+').replaceAll('$__rate_interval', '1m'));
    for (const [, label] of legendFormat.matchAll(/\{\{(\w+)\}\}/g))
      assert.ok(series.some(({ metric }) => label in metric), `${expr} gives no ${label}`);
    assert.notDeepEqual(series, [], `${expr} gives nothing`);
  }

  const [refused] = await query('keycap_verdicts_total{rule="coupon:",verdict="write_refused"}');
  assert.equal(refused.value[1], '5');
});
