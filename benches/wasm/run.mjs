// Usage: node run.mjs MODULE.wasm check|bench
import { readFileSync } from "node:fs";

const [path, job] = process.argv.slice(2);
const host = {
  print: (text, len) => console.log(Buffer.from(instance.exports.memory.buffer, text >>> 0, len).toString()),
  milliseconds: () => performance.now(),
};
const { instance } = await WebAssembly.instantiate(readFileSync(path), { host });
instance.exports[job]();
