'use strict';

const js = require('@eslint/js');
const globals = require('globals');

module.exports = [
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'prefer-const': 'error', 'no-var': 'error', 'no-shadow': 'error' } },
  { files: ['tests/**'], languageOptions: { sourceType: 'commonjs', globals: globals.node } },
  {
    files: ['proxy/**'],
    languageOptions: { sourceType: 'script', globals: globals.browser },
    rules: {
      // Key names are users' text, so the page has no way to parse markup.
      'no-restricted-syntax': ['error', 'Identifier[name=/HTML|^DOMParser$|^write$/]'],
    },
  },
];
