// Polls keycap, and shows either what it says or that it says nothing.
/* global count, bytes, age, clock, element, update */
/* global drawCharts, KEY_LISTS, drawKeys, drawRules, drawShards */

const POLL_MS = 1000;
const PATIENCE_MS = 3000;

const BACKENDS = {
  single: 'one server', sentinel: 'found by Sentinel', cluster: 'Redis Cluster',
  locked: 'waiting for a login', unknown: '',
};

let latest = null; // the last document that arrived
let arrivedAt = 0;

function chosenList() {
  const wanted = location.hash.slice(1);
  return Object.hasOwn(KEY_LISTS, wanted) ? wanted : 'biggest';
}

function drawLists() {
  for (const link of document.getElementById('lists').children)
    link.setAttribute('aria-current', link.hash === `#${chosenList()}`);
  if (latest) drawKeys(latest, chosenList());
}

function drawFacts(status) {
  const facts = {
    clients: `${count(status.clients)} of ${count(status.clients_limit)}`,
    buffered: `${bytes(status.buffered_bytes)} of ${bytes(status.buffered_limit_bytes)}`,
    resident: bytes(status.resident_bytes),
    threads: count(status.threads),
    uptime: age(status.uptime_seconds),
    version: status.version,
  };
  update(document.getElementById('facts'), ...Object.entries(facts)
    .map(([label, value]) => element('div', element('dt', label), element('dd', value))));
}

// Each notice is [tone, headline, explanation].
function drawHealth(tone, word, notices) {
  document.title = tone === 'good' ? 'keycap' : `${word} · keycap`;
  update(document.getElementById('health'), element(`span.state.${tone}`, word));
  update(document.getElementById('notices'), ...notices.filter(Boolean).map(([kind, headline, text]) =>
    element(`p.notice.${kind}`, element('b', headline), ` ${text}`)));
}

function backendNotice(status) {
  const down = status.shards.filter((shard) => !shard.up).length;
  if (status.backend === 'locked')
    return ['warn', 'Redis wants a login.', "Set backend.password for keycap's own."];
  if (down === status.shards.length)
    return ['bad', 'Redis does not answer.', 'Requests fail until it is back.'];
  if (down > 0)
    return ['bad', `${down} of ${status.shards.length} shards down.`, 'Requests for their keys fail.'];
  return !status.ready && ['warn', 'keycap is stopping.', 'It takes no new clients.'];
}

function drawStatus(status) {
  const trouble = backendNotice(status);
  const word = status.ready ? 'Degraded' : 'Not ready';
  drawHealth(trouble ? trouble[0] : 'good', trouble ? word : 'Live', [
    trouble,
    !status.last_reload_successful &&
      ['warn', 'The last reload failed.', 'The earlier rules are in force; the log says why.'],
    status.dry_run && ['blue', 'Dry run.', 'Every rule only observes, whatever its action.'],
  ]);
  document.body.className = '';
  document.getElementById('backend').textContent = BACKENDS[status.backend];
  drawFacts(status);
  drawCharts(status);
  drawLists();
  drawRules(status);
  drawShards(status);
}

function drawSilence(headline) {
  const figures = latest ? `The figures below are from ${clock(arrivedAt)}. ` : '';
  document.body.classList.add('stale');
  drawHealth('bad', 'Unreachable', [['bad', headline, `${figures}This page keeps trying.`]]);
}

// Gives the status document, or a sentence about why there is none.
async function fetchStatus() {
  try {
    // The page's own address may hold a login, which fetch() does not take.
    const reply = await fetch(new URL('status', location.origin + location.pathname),
      { cache: 'no-store', signal: AbortSignal.timeout(PATIENCE_MS) });
    if (reply.status === 401) return 'keycap does not accept the token.';
    return reply.ok ? await reply.json() : `keycap is unreachable (HTTP ${reply.status}).`;
  } catch {
    return 'keycap is unreachable.';
  }
}

async function poll() {
  // A hidden tab costs keycap nothing, and misses nothing: keycap keeps the history.
  const answer = document.hidden ? null : await fetchStatus();
  setTimeout(poll, POLL_MS);
  if (typeof answer === 'string') {
    drawSilence(answer);
  } else if (answer) {
    latest = answer;
    arrivedAt = Date.now() / 1000;
    drawStatus(answer);
  }
}

document.getElementById('lists').append(...Object.entries(KEY_LISTS)
  .map(([list, [label]]) => Object.assign(element('a', label), { href: `#${list}` })));
addEventListener('hashchange', drawLists);
drawLists();
poll();
