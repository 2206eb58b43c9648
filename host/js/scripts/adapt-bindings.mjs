// Changes jco's bindings where they are slow. Its version is pinned, and each pattern must match.

const CHANGES = [
  [/^/g, 'import { GuestMemory, isShortAscii } from "../guest-memory.js";\n'],
  [/memory0 = (exports\d+\.memory);/g, "memory0 = new GuestMemory($1);"],
  [/dataView\(memory0\)/g, "memory0.view"],
  [/utf8Decoder\.decode\(new Uint8Array\(memory0\.buffer, (\w+), (\w+)\)\)/g, "memory0.readText($1, $2)"],
  [
    /let buf = utf8Encoder\.encode\(s\);/g,
    "if (isShortAscii(s)) { utf8EncodedLen = s.length; return memory.writeAscii(s, realloc); } $&",
  ],
  [/BigInt\.asUintN\(64, memory0\.view\.getBigInt64\(/g, "(memory0.view.getBigUint64("],
  // The package drops each resource itself, so it need not pay for having the collector watch them.
  [/finalizationRegistry\d+\.(un)?register\(.*\);/g, ""],
  // Nor does it show one to its callers, so their properties need not be hidden.
  [/Object\.defineProperty\((\w+), (symbol\w+), \{ writable: true, value: (.*?)\}\);/gs, "$1[$2] = $3;"],
];

export function adaptBindings(source) {
  return CHANGES.reduce((adapted, [pattern, replacement]) => {
    if (adapted.search(pattern) < 0) throw new Error(`jco's bindings no longer have ${pattern}`);
    return adapted.replaceAll(pattern, replacement);
  }, source);
}
