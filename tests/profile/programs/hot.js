// Hot JavaScript that calls native code: the hash runs in OpenSSL.
const crypto = require("crypto");
const block = Buffer.alloc(4096);
function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
function digest() { return crypto.createHash("sha256").update(block).digest()[0]; }
function work() {
  let sum = fibonacci(20);
  for (let i = 0; i < 20; i++) sum += digest();
  return sum;
}
for (const end = Date.now() + 1000 * process.argv[2]; Date.now() < end;) work();
