// The tables of keys, rules and shards.
/* global count, rate, bytes, element, withAttributes, update, meter */
/* exported KEY_LISTS, drawKeys, drawRules, drawShards */

const SHOWN_KEY_BYTES = 256;
const SHARD_WARN_PERCENT = 80;

// name: [button, the column that orders it, what it says when empty]
const KEY_LISTS = {
  biggest: ['Biggest', 'Size', 'No key has been measured yet. keycap scan finds idle keys.'],
  fullest: ['Fullest', 'Budget used', 'No key with a budget has been written yet.'],
  growing: ['Growing', 'Growth', 'No key is growing.'],
  refused: ['Refused', 'Refused', 'Nothing was refused in the last hour.'],
  traffic: ['Busiest', 'Wire traffic', 'No key has traffic.'],
  messages: ['Large messages', 'Largest on the wire',
    'No request or reply reached 64 KiB in the last hour.'],
};

// A column is [heading, classes, a function from an item to what its cell holds].
function drawTable(id, columns, items, whenEmpty) {
  const heads = columns.map(([heading, classes]) => element(`th${classes}`, heading));
  const rows = items.map((item) => element('tr', ...columns.map(([heading, classes, content]) =>
    withAttributes(element(`td${classes}`, ...[content(item)].flat()), { 'data-label': heading }))));
  if (items.length === 0) update(document.getElementById(id), element('caption', whenEmpty));
  else update(document.getElementById(id), element('thead', element('tr', ...heads)),
    element('tbody', ...rows));
}

function note(...parts) {
  const text = parts.filter(Boolean).join(' · ');
  return text && element('small', text);
}

// keycap has already written odd bytes as \xNN; here they only get a colour of their own.
function escapedName(escaped, whenEmpty) {
  if (escaped === '') return element('i', whenEmpty);
  const parts = escaped.split(/((?:\\\\|\\x[0-9a-f]{2})+)/i)
    .map((part, index) => (index % 2 ? element('span.escape', part) : part));
  return withAttributes(element('code', ...parts), { title: escaped });
}

function figure(value, tone) {
  return value > 0 && element(`span.${tone}`, count(value));
}

function elements(amount) {
  return `${count(amount)} ${amount === 1 ? 'element' : 'elements'}`;
}

function keyName(key) {
  return [escapedName(key.key, 'the empty name'),
    note(key.type === 'none' ? 'gone' : key.type, key.split && 'split', key.db > 0 && `db ${key.db}`,
      key.key_length_bytes > SHOWN_KEY_BYTES && `start of a ${count(key.key_length_bytes)}-byte name`)];
}

function keySize(key) {
  if (key.value_bytes !== null) return [bytes(key.value_bytes), note('value')];
  return [key.elements !== null && elements(key.elements),
    note(key.memory_bytes !== null && `${bytes(key.memory_bytes)} of Redis memory`)];
}

function keyFullness(key, rules) {
  if (key.full_percent === null) return null;
  const warnAt = rules.find((rule) => rule.prefix === key.rule)?.warn_at_percent;
  // To be full is the normal state of a key that is trimmed.
  const isTrimmed = key.action === 'trim' && key.full_percent <= 100;
  const tone = key.full_percent >= 100 ? 'bad' : key.full_percent >= warnAt ? 'warn' : 'blue';
  return meter(key.full_percent, isTrimmed ? 'blue' : tone);
}

function keyGrowth({ growth_per_second: growth, growth_unit: unit }) {
  if (Math.abs(growth) < 0.05) return null;
  const [format, noun] = unit === 'elements' ? [rate, 'elements'] : [bytes, 'value'];
  return [`${growth > 0 ? '+' : '−'}${format(Math.abs(growth))}/s`, note(noun)];
}

function keyRefusals({ refused, observed }) {
  if (refused === 0) return observed > 0 && [figure(observed, 'warn'), note('only observed')];
  return [figure(refused, 'bad'), note(observed > 0 && `${count(observed)} observed`)];
}

function keyColumns(list, rules) {
  const traffic = ['Wire traffic', '.number.minor', (key) => key.wire_bytes_per_second >= 1 &&
    [`${bytes(key.wire_bytes_per_second)}/s`, note(`${rate(key.requests_per_second)} req/s`)]];
  const largest = ['Largest on the wire', '.number.message', (key) => [
    element('div', `${bytes(key.largest_request_wire_bytes)} request`),
    element('div', `${bytes(key.largest_reply_wire_bytes)} reply`)]];
  return [
    ['Key', '.name', keyName],
    ['Budget used', '.bar', (key) => keyFullness(key, rules)],
    ['Size', '.number.size', keySize],
    ['Growth', '.number.growth.minor', keyGrowth],
    ['Refused', '.number', keyRefusals],
    list === 'messages' ? largest : traffic,
    ['Rule', '.rule', (key) => key.rule !== null && [escapedName(key.rule, 'every key'), note(key.action)]],
    ['Last client', '.client.minor', (key) => key.client],
  ].map(([heading, classes, content]) =>
    [heading, heading === KEY_LISTS[list][1] ? `${classes}.order` : classes, content]);
}

function drawKeys(status, list) {
  drawTable('keys', keyColumns(list, status.rules), status.top[list], KEY_LISTS[list][2]);
}

const LIMITS = {
  max_elements: elements,
  max_bytes: bytes,
  max_element_bytes: (limit) => `${bytes(limit)} per element`,
  max_reply_elements: (limit) => `${elements(limit)} per reply`,
  max_reply_bytes: (limit) => `${bytes(limit)} per reply`,
  max_total_elements: (limit) => `${elements(limit)} in all`,
  max_total_bytes: (limit) => `${bytes(limit)} in all`,
};

function ruleLimits(rule) {
  return Object.entries(LIMITS).filter(([field]) => rule[field] !== null)
    .map(([field, format]) => element('span.limit', format(rule[field])));
}

function drawRules(status) {
  drawTable('rules', [
    ['Prefix', '.name', (rule) => escapedName(rule.prefix, 'every key')],
    ['Action', '', (rule) => element('span.tag', rule.action)],
    ['Budget', '', ruleLimits],
    ['Refused', '.number', (rule) => figure(rule.write_refused + rule.read_refused, 'bad')],
    ['Observed', '.number', (rule) => figure(rule.write_observed + rule.read_observed, 'warn')],
    ['Elements cut', '.number', (rule) => figure(rule.trimmed_elements, 'plain')],
  ], status.rules, 'There are no rules, so no key has a budget.');
}

function shardMemory({ memory_used_bytes: used, memory_limit_bytes: limit }) {
  if (used === null) return note('unknown');
  if (!limit) return [bytes(used), note('no maxmemory')];
  const share = used / limit * 100;
  return [meter(share, share >= SHARD_WARN_PERCENT ? 'warn' : 'blue'),
    note(`${bytes(used)} of ${bytes(limit)}`)];
}

function drawShards(status) {
  drawTable('shards', [
    ['Primary', '.name', (shard) => [element('code', shard.node),
      note(status.backend === 'cluster' && `${count(shard.slots)} slots`)]],
    ['Health', '', (shard) =>
      (shard.up ? element('span.state.good', 'up') : element('span.state.bad', 'down'))],
    ['Redis memory', '.bar', shardMemory],
  ], status.shards, 'No Redis has answered yet.');
}
