// The last minutes of history, as charts. The pointer picks a second in all of them at once.
/* global rate, bytes, seconds, clock, element, withAttributes, update */
/* exported drawCharts */

const SHORTEST_SPAN = 60;
const RECENT_POINTS = 5;
const PLOT = 1000; // the width and the height of a plot, in its own units

const CHARTS = [
  { title: 'Requests', unit: 'per second', format: rate, least: 10,
    series: [['requests', 'from clients', 'blue']] },
  { title: 'Traffic', unit: 'wire bytes per second', format: bytes, least: 1024, step: 1024,
    series: [['received_bytes', 'in', 'blue'], ['sent_bytes', 'out', 'teal']] },
  { title: 'Latency', unit: 'keycap and Redis', format: seconds, least: 0.0002,
    series: [['p50_seconds', 'median', 'blue'], ['p99_seconds', 'p99', 'violet']] },
  { title: 'Refusals', unit: 'per second', format: rate, least: 2,
    series: [['refused', 'refused', 'bad'], ['observed', 'observed', 'warn'],
      ['errors', 'errors', 'violet']] },
];

const timeline = { points: [], start: 0, span: SHORTEST_SPAN, pointer: null };

// The next round figure, in the unit that it will be shown in. Its half is round too.
function axisTop(highest, step = 1000) {
  const unit = step ** Math.floor(Math.log(highest) / Math.log(step));
  const decade = unit * 10 ** Math.floor(Math.log10(highest / unit));
  const top = decade * [1, 2, 3, 4, 6, 8, 10].find((factor) => decade * factor >= highest * 0.999);
  return top >= 999 * unit ? Math.max(step * unit, highest) : top;
}

function xOf(time) {
  return ((time - timeline.start) / timeline.span * PLOT).toFixed(1);
}

// Runs of points, broken where a second has no value.
function stretches(field) {
  const found = [[]];
  for (const point of timeline.points) {
    if (point[field] === null) found.push([]);
    else found.at(-1).push(point);
  }
  return found.filter((stretch) => stretch.length > 0);
}

function seriesPaths([field, , colour], top) {
  let line = '';
  let area = '';
  for (const stretch of stretches(field)) {
    const corners = stretch
      .map((point) => `${xOf(point.time)},${(PLOT - point[field] / top * PLOT).toFixed(1)}`);
    line += `M${corners.join('L')}h0`; // h0 makes a dot of a lone point
    area += `M${corners.join('L')}V${PLOT}H${xOf(stretch[0].time)}Z`;
  }
  return [withAttributes(element(`path.area.${colour}`), { d: area }),
    withAttributes(element(`path.line.${colour}`), { d: line })];
}

function mean(points, field) {
  const values = points.map((point) => point[field]).filter((value) => value !== null);
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

function plot(chart, picked) {
  const values = chart.series.flatMap(([field]) => timeline.points.map((point) => point[field]));
  const top = axisTop(Math.max(chart.least, ...values), chart.step);
  const drawing = element('svg',
    withAttributes(element('path.grid'), { d: `M0,0H${PLOT}M0,${PLOT / 2}H${PLOT}M0,${PLOT}H${PLOT}` }),
    ...chart.series.slice().reverse().flatMap((series) => seriesPaths(series, top)),
    picked && withAttributes(element('path.pointer'), { d: `M${xOf(picked.time)},0V${PLOT}` }));
  return element('div.plot',
    element('div.scale', ...[chart.format(top), chart.format(top / 2), '0']
      .map((label) => element('span', label))),
    withAttributes(drawing, {
      viewBox: `0 0 ${PLOT} ${PLOT}`, preserveAspectRatio: 'none', role: 'img',
      'aria-label': `${chart.title} over time`,
    }),
    element('div.times', element('span', clock(timeline.start)),
      element('span', clock(timeline.start + timeline.span))));
}

function card(chart, picked) {
  const shown = picked ? [picked] : timeline.points.slice(-RECENT_POINTS);
  const readings = chart.series.map(([field, label, colour]) => element('div',
    element('b', chart.format(mean(shown, field))), element(`span.legend.${colour}`, label)));
  return element('section.chart',
    element('div.heading', element('h2', chart.title),
      element('span', picked ? `at ${clock(picked.time)}` : chart.unit)),
    element('div.readings', ...readings),
    plot(chart, picked));
}

function redraw() {
  const time = timeline.pointer === null
    ? null : Math.round(timeline.start + timeline.pointer * timeline.span);
  const picked = timeline.points.find((point) => point.time === time);
  update(document.getElementById('charts'), ...CHARTS.map((chart) => card(chart, picked)));
}

function drawCharts(status) {
  const end = status.history.at(-1)?.time ?? status.time;
  timeline.points = status.history;
  timeline.span = Math.max(SHORTEST_SPAN, end - (status.history[0]?.time ?? end));
  timeline.start = end - timeline.span;
  redraw();
}

function followPointer(event) {
  const box = event.target.closest('svg')?.getBoundingClientRect();
  if (!box && timeline.pointer === null) return;
  timeline.pointer = box ? (event.clientX - box.left) / box.width : null;
  redraw();
}

for (const type of ['pointermove', 'pointerdown', 'pointerleave'])
  document.getElementById('charts').addEventListener(type, followPointer);
