// Draws each canvas from its data-chart attribute, which charts.cpp writes.
'use strict';

// Okabe and Ito's colours, which the colour-blind can tell apart, and then darker ones.
const colours = ['#0072b2', '#e69f00', '#009e73', '#cc79a7', '#56b4e9', '#d55e00', '#7f7f7f',
  '#b8a900', '#332288', '#882255', '#117733', '#000000'];
const colour = index => colours[index % colours.length];
const markColour = '#b3261e';
const mostHorizontalBars = 24;

const figure = value => value.toLocaleString('en-US', {maximumSignificantDigits: 4});
const tick = value => value.toLocaleString('en-US',
  {maximumSignificantDigits: 6, notation: Math.abs(value) >= 1e5 ? 'compact' : 'standard'});
const shortened = text => text.length > 34 ? text.slice(0, 33) + '\u2026' : text;
const title = text => ({display: text !== '', text});

// Powers of ten, with 2 and 5 between them where there is room.
function logTicks(built) {
  const leads = built.max / built.min > 1000 ? '1' : '125';
  const kept = built.ticks.filter(each => leads.includes(each.value.toExponential(0)[0]));
  if (kept.length > 1) built.ticks = kept;
}

// The axis grows to show the marks and the `bands`.
function scale(axis, marks, fromZero, bands = []) {
  const values = [...marks.map(mark => mark.value), ...bands];
  return {
    type: axis.log ? 'logarithmic' : 'linear',
    title: title(axis.title),
    beginAtZero: fromZero && !axis.log,
    min: axis.min ?? (axis.log && bands.length ? Math.min(...values) / 1.04 : undefined),
    max: axis.max ?? undefined,
    suggestedMin: values.length ? Math.min(...values) : undefined,
    suggestedMax: values.length ? Math.max(...values) * 1.04 : undefined,
    afterBuildTicks: axis.log ? logTicks : undefined,
    ticks: {callback: tick, maxRotation: 0},
  };
}

function drawMarks(chart, axis, marks) {
  const {ctx, chartArea: area} = chart;
  marks.forEach((mark, index) => {
    const at = chart.scales[axis].getPixelForValue(mark.value);
    const vertical = axis === 'x';
    ctx.save();
    ctx.strokeStyle = ctx.fillStyle = markColour;
    ctx.setLineDash([5, 4]);
    ctx.beginPath();
    ctx.moveTo(...(vertical ? [at, area.top] : [area.left, at]));
    ctx.lineTo(...(vertical ? [at, area.bottom] : [area.right, at]));
    ctx.stroke();

    const leftwards = vertical && at > (area.left + area.right) / 2;
    const [x, y] = vertical
      ? [at + (leftwards ? -5 : 5), Math.min(area.top + 60, (area.top + area.bottom) / 2) + 14 * index]
      : [area.left + 5, at < area.top + 16 ? at + 14 : at - 5];
    ctx.setLineDash([]);
    Object.assign(ctx, {strokeStyle: '#fff', lineWidth: 4, lineJoin: 'round',
      textAlign: leftwards ? 'right' : 'left', font: `12px ${Chart.defaults.font.family}`});
    ctx.strokeText(mark.label, x, y);
    ctx.fillText(mark.label, x, y);
    ctx.restore();
  });
}

function drawBands({ctx, chartArea: area, scales, data}) {
  ctx.save();
  ctx.beginPath();
  ctx.rect(area.left, area.top, area.width, area.height);
  ctx.clip();
  for (const {band, borderColor} of data.datasets.filter(each => each.band?.length)) {
    ctx.beginPath();
    for (const [x, y] of band) ctx.lineTo(scales.x.getPixelForValue(x), scales.y.getPixelForValue(y));
    ctx.fillStyle = borderColor + '22';
    ctx.fill();
  }
  ctx.restore();
}

function unfold(id) {
  const part = document.getElementById(id);
  if (!part) return;
  part.open = true;
  part.scrollIntoView();
}

function draw(canvas, type, data, options, marks) {
  const legend = {display: data.datasets.length > 1, position: 'bottom', labels: {boxWidth: 12}};
  new Chart(canvas, {
    type,
    data,
    options: {...options, plugins: {legend, ...options.plugins}},
    plugins: [{beforeDatasetsDraw: drawBands, afterDatasetsDraw(chart) {
      for (const axis in marks) drawMarks(chart, axis, marks[axis]);
    }}],
  });
}

function drawPlot(canvas, plot) {
  [canvas.width, canvas.height] = plot.wide ? [1040, 440] : [520, 290];
  const colourOf = (curve, index) => curve.colour || colour(index);
  const datasets = plot.curves.map((curve, index) => ({
    label: curve.name,
    data: curve.points.map(([x, y, label, link, hollow]) => ({x, y, label, link, hollow})),
    band: curve.band,
    borderColor: colourOf(curve, index),
    backgroundColor: ({raw}) => raw?.hollow && curve.stroke === 'both' ? '#fff'
      : colourOf(curve, index) + ({dots: curve.colour ? '' : '99', dashed: '00'}[curve.stroke] ?? ''),
    borderWidth: curve.stroke === 'dots' ? 0 : 2,
    borderDash: curve.stroke === 'dashed' ? [5, 4] : [],
    showLine: curve.stroke !== 'dots' && curve.stroke !== 'stars',
    pointStyle: curve.stroke === 'stars' ? 'star' : 'circle',
    pointRadius: {both: curve.points.length > 100 ? 1.5 : 3, dots: 3.5, stars: 10}[curve.stroke] ??
      (curve.points.length > 1 ? 0 : 3),
    clip: false,
  }));
  const label = ({raw, dataset}) =>
    `${raw.label || dataset.label}: ${figure(raw.x)}, ${figure(raw.y)}`;
  const bands = plot.curves.flatMap(curve => curve.band);
  draw(canvas, 'scatter', {datasets}, {
    scales: {x: scale(plot.x, plot.xMarks, false, bands.map(([x]) => x)),
      y: scale(plot.y, plot.yMarks, true, bands.map(([, y]) => y))},
    interaction: {mode: 'nearest', intersect: false},
    plugins: {tooltip: {callbacks: {label}}},
    onClick: (event, [near]) => near && unfold(datasets[near.datasetIndex].data[near.index].link),
  }, {x: plot.xMarks, y: plot.yMarks});
}

function drawBars(canvas, bars) {
  const upright = bars.labels.length > mostHorizontalBars;
  const rows = bars.labels.length * (bars.stacked ? 1 : 0.7 * bars.series.length);
  const legend = bars.series.length > 1 ? 20 * Math.ceil(bars.series.length / 4) + 10 : 0;
  [canvas.width, canvas.height] = [520, upright ? 290 : 70 + 26 * rows + legend];
  const [along, across] = upright ? ['x', 'y'] : ['y', 'x'];
  const datasets = bars.series.map(({name, values, colours: own}, index) =>
    ({label: name, data: values, backgroundColor: own.length ? own : colour(index)}));
  draw(canvas, 'bar', {labels: bars.labels, datasets}, {
    indexAxis: along,
    scales: {
      [along]: {
        stacked: bars.stacked,
        title: title(bars.labelTitle),
        grid: {display: false},
        ticks: {autoSkip: upright, maxRotation: 0, callback: at => shortened(bars.labels[at])},
      },
      [across]: {...scale(bars.axis, bars.marks, true), stacked: bars.stacked},
    },
  }, {[across]: bars.marks});
}

// White at 1, and at its fullest from a factor of 8 either way.
function heatColour(ratio) {
  const strength = Math.min(1, Math.abs(Math.log2(ratio)) / 3);
  const fullest = ratio > 1 ? [165, 15, 21] : [8, 81, 156];
  return `rgb(${fullest.map(part => 255 + (part - 255) * strength)})`;
}

function drawHeat(canvas, map) {
  const [rows, columns] = [map.ratios.length, map.ratios[0].length];
  [canvas.width, canvas.height] = [1040, 100 + Math.min(360, 12 * rows)];
  const axis = (text, count) => ({
    type: 'linear', title: title(text), min: -0.5, max: count - 0.5, grid: {display: false},
    ticks: {precision: 0, includeBounds: false},
  });
  const key = [0.125, 0.25, 0.5, 1, 2, 4, 8].map(ratio =>
    ({text: `${ratio}\u00d7`, fillStyle: heatColour(ratio), strokeStyle: '#999', lineWidth: 1}));
  const chart = new Chart(canvas, {
    type: 'scatter',
    data: {datasets: []},
    options: {
      events: [],
      scales: {x: axis(map.columnTitle, columns), y: {...axis(map.rowTitle, rows), reverse: true}},
      plugins: {legend: {position: 'bottom', title: title(map.ratioTitle),
        labels: {boxWidth: 24, generateLabels: () => key}}},
    },
    plugins: [{afterDraw({ctx, chartArea: area}) {
      const [width, height] = [area.width / columns, area.height / rows];
      map.ratios.forEach((row, y) => row.forEach((ratio, x) => {
        ctx.fillStyle = heatColour(ratio);
        ctx.fillRect(area.left + x * width, area.top + y * height, width + 0.3, height + 0.3);
      }));
    }}],
  });
  canvas.addEventListener('mousemove', event => {
    const zoom = chart.width / canvas.clientWidth;
    const x = Math.round(chart.scales.x.getValueForPixel(event.offsetX * zoom));
    const y = Math.round(chart.scales.y.getValueForPixel(event.offsetY * zoom));
    const ratio = map.ratios[y]?.[x];
    canvas.title =
      ratio === undefined ? '' : `${map.rowTitle} ${y}, ${map.columnTitle} ${x}: ${ratio}\u00d7`;
  });
}

Object.assign(Chart.defaults, {animation: false, responsive: false, devicePixelRatio: 2});
Chart.defaults.color = '#3a4354';
for (const canvas of document.querySelectorAll('canvas')) {
  const chart = JSON.parse(canvas.dataset.chart);
  ({plot: drawPlot, bars: drawBars, heat: drawHeat})[chart.kind](canvas, chart);
  canvas.dataset.drawn = '';
}
addEventListener('hashchange', () => unfold(location.hash.slice(1)));
