// Real servers on loopback, which end with the test that started them.
'use strict';

const { execFileSync, spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const os = require('node:os');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');

const PATIENCE_MS = 30000;

// Repeats `attempt` until it stops throwing, and gives its result.
async function eventually(attempt) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(100)) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

function scratchFolder(t) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'keycap-'));
  t.after(() => fs.rmSync(folder, { recursive: true, maxRetries: 5 }));
  return folder;
}

// Starts a server, and waits for a line of its log. stop() kills it, and start() brings it back.
async function startServer(t, readyText, program, ...args) {
  const server = {
    async start() {
      let log = '';
      server.child = spawn(program, args);
      server.ended = once(server.child, 'exit');
      for (const stream of [server.child.stdout, server.child.stderr])
        stream.on('data', (text) => { log += text; });
      await eventually(() => {
        if (!log.includes(readyText)) throw new Error(`${program} did not start: ${log}`);
      });
    },
    async stop() {
      server.child.kill('SIGKILL');
      await server.ended;
    },
  };
  t.after(server.stop);
  await server.start();
  return server;
}

function redisCli(port, ...args) {
  return execFileSync('redis-cli', ['-h', '127.0.0.1', '-p', port, ...args], { encoding: 'utf8' });
}

async function startRedis(t, ...options) {
  const port = await freePort();
  const server = await startServer(t, 'Ready to accept', 'redis-server', '--bind', '127.0.0.1',
    '--port', port, '--dir', scratchFolder(t), '--save', '', ...options);
  return Object.assign(server, { port, address: `127.0.0.1:${port}` });
}

// Gives the primaries, which share the slots evenly.
async function startCluster(t, size, ...options) {
  const nodes = [];
  for (let i = 0; i < size; i++) {
    const bus = await freePort();
    const node = await startRedis(t, '--cluster-enabled', 'yes', '--cluster-port', bus,
      '--cluster-require-full-coverage', 'no', ...options);
    const [first, next] = [i, i + 1].map((n) => Math.floor(n * 16384 / size));
    redisCli(node.port, 'CLUSTER', 'ADDSLOTSRANGE', first, next - 1);
    for (const other of nodes) redisCli(other.port, 'CLUSTER', 'MEET', '127.0.0.1', node.port, bus);
    nodes.push(node);
  }
  await eventually(() => {
    for (const node of nodes) {
      if (!/state:ok.*slots_ok:16384/s.test(redisCli(node.port, 'CLUSTER', 'INFO')))
        throw new Error('the cluster did not form');
    }
  });
  return nodes;
}

// `settings` is YAML, beside the addresses.
async function startKeycap(t, redis, settings) {
  const [port, adminPort] = [await freePort(), await freePort()];
  const file = path.join(scratchFolder(t), 'keycap.yaml');
  const configure = (text) => fs.writeFileSync(file, `listen: 127.0.0.1:${port}
admin: 127.0.0.1:${adminPort}
threads: 2
backend: {nodes: [${redis.address}], timeout: 1s}
${text}`);
  configure(settings);
  const server = await startServer(t, 'listening on', process.env.KEYCAP_BINARY, '--config', file);
  return Object.assign(server, {
    port,
    admin: `127.0.0.1:${adminPort}`,
    reload(text) {
      configure(text);
      server.child.kill('SIGHUP');
    },
  });
}

// Each word is Latin-1, so that '\xff' is one byte.
function encode(commands) {
  return Buffer.from(commands.map((words) => `*${words.length}\r\n` +
    words.map((word) => `$${String(word).length}\r\n${word}\r\n`).join('')).join(''), 'latin1');
}

// Runs commands as one pipeline, and gives the replies as one text.
async function send(server, commands) {
  const socket = net.connect(server.port, '127.0.0.1').setEncoding('latin1');
  socket.write(encode([...commands, ['QUIT']]));
  return (await socket.toArray()).join('');
}

function pushes(key, amount) {
  return Array.from({ length: amount }, (_, i) => ['RPUSH', key, i]);
}

module.exports = {
  encode, eventually, freePort, pushes, scratchFolder, send,
  startCluster, startKeycap, startRedis, startServer,
};
