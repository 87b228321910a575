const NOTHING = "–";
const threeDigits = (value) => String(Number(value.toPrecision(3)));

export function bits(value, unit = "b") {
  if (value == null) return NOTHING;
  if (value < 0) return `−${bits(-value, unit)}`;
  const step = Math.max(0, Math.min(4, Math.floor(Math.log10(Number(value.toPrecision(3))) / 3)));
  return `${threeDigits(value / 1000 ** step)} ${["", "k", "M", "G", "T"][step]}${unit}`;
}

export const rate = (value) => bits(value, "b/s");
export const linkRate = (link) => rate(link.key_rate_bps) + (link.state === "running" && link.rate_depends_on_host ? " on this host" : "");
export const count = (value) => value.toLocaleString("en");
export const percent = (value) => (value == null ? NOTHING : `${(100 * value).toFixed(2)}%`);
export const wholePercent = (value) => (value == null ? NOTHING : `${Math.round(100 * value)}%`);
export const roundPercent = (value) => `${threeDigits(100 * value)}%`;

export function duration(seconds) {
  if (seconds < 0.001) return `${(1000 * seconds).toFixed(2)} ms`;
  if (seconds < 0.9995) return `${threeDigits(1000 * seconds)} ms`;
  if (seconds < 120) return `${threeDigits(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}
