// The Chromium that is on PATH, or at KEYCAP_TEST_BROWSER.
'use strict';

const { execSync } = require('node:child_process');
const { chromium } = require('playwright-core');

function launchBrowser() {
  return chromium.launch({
    executablePath: process.env.KEYCAP_TEST_BROWSER ??
      execSync('command -v chromium', { encoding: 'utf8' }).trim(),
    args: ['--disable-gpu', '--disable-quic', '--disable-sync'],
  });
}

module.exports = { launchBrowser };
