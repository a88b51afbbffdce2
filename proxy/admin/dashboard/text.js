// Numbers as text, and text as elements. Nothing on the page is ever parsed as markup.
/* exported count, rate, bytes, seconds, age, clock, element, withAttributes, update, meter */

const NO_VALUE = '–';

function scaled(value, step, units) {
  if (!Number.isFinite(value)) return NO_VALUE;
  let unit = 0;
  for (; Math.abs(value) >= step - 0.5 && unit < units.length - 1; unit++) value /= step;
  const decimals = Math.abs(value) >= 100 ? 0 : Math.abs(value) >= 10 || unit === 0 ? 1 : 2;
  return Number(value.toFixed(decimals)) + units[unit];
}

function count(value) {
  return Math.round(value).toLocaleString('en-US');
}

function rate(value) {
  return scaled(value, 1000, ['', 'k', 'M', 'G']);
}

function bytes(value) {
  return scaled(value, 1024, [' B', ' KiB', ' MiB', ' GiB', ' TiB']);
}

function seconds(value) {
  return scaled((value ?? NaN) * 1e6, 1000, [' µs', ' ms', ' s']);
}

function age(total) {
  const units = [[86400, 'days'], [3600, 'h'], [60, 'min']];
  const [length, name] = units.find(([least]) => total >= 2 * least) ?? [1, 's'];
  return `${Math.floor(total / length)} ${name}`;
}

// Rounds down, so that only what is full says 100%.
function percent(value) {
  return `${count(Math.floor(value))}%`;
}

function clock(unixSeconds) {
  return new Date(unixSeconds * 1000).toLocaleTimeString('en-GB');
}

// element('td.number', 'text', child): a tag with its classes. Empty children are left out.
function element(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const made = ['svg', 'path'].includes(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.filter(Boolean));
  return made;
}

function withAttributes(made, attributes) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

// Replaces only what differs, so that a key's name stays selected while its figures change.
function update(parent, ...children) {
  const wanted = children.filter(Boolean);
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(child);
    else if (old.cloneNode().isEqualNode(child.cloneNode())) update(old, ...child.childNodes);
    else old.replaceWith(child);
  });
}

// A bar and its figure. `tone` is good, warn or bad.
function meter(percentage, tone) {
  const bar = withAttributes(element('progress'), {
    max: 100, value: Math.min(percentage, 100), 'aria-hidden': true,
  });
  return element(`div.meter.${tone}`, bar, element('span', percent(percentage)));
}
